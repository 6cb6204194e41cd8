package regress

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"time"
)

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Time     string      `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
	Error   *junitFailure `xml:"error"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes one test case for each result.
func WriteJUnit(w io.Writer, results []Result) error { return WriteUnfinishedJUnit(w, results, nil) }

// WriteUnfinishedJUnit adds a case in error for whatever ended the run early, if
// anything did, so that the seeds so far do not pass for the whole.
func WriteUnfinishedJUnit(w io.Writer, results []Result, why error) error {
	suite := junitSuite{Name: "hcasim regress", Tests: len(results)}
	var total time.Duration
	for _, r := range results {
		test := junitCase{Name: fmt.Sprintf("seed %d", r.Seed), Class: "regress", Time: seconds(r.Took)}
		if r.Failure != nil {
			headline, _, _ := strings.Cut(r.Failure.Message, "\n")
			test.Failure = &junitFailure{Message: headline, Type: r.Failure.Rule, Text: r.Failure.String()}
			suite.Failures++
		}
		suite.Cases = append(suite.Cases, test)
		total += r.Took
	}
	if suite.Time = seconds(total); why != nil {
		headline, _, _ := strings.Cut(why.Error(), "\n")
		suite.Cases = append(suite.Cases, junitCase{
			Name: "all seeds are run", Class: "regress", Time: seconds(0),
			Error: &junitFailure{Message: headline, Type: "unfinished", Text: why.Error()},
		})
		suite.Tests, suite.Errors = suite.Tests+1, 1
	}

	text, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
