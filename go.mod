module github.com/hcasim/hcasim

go 1.26.0
