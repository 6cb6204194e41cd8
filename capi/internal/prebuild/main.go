// Command prebuild puts the libibverbs library beside a release's hcasim executable.
package main

import (
	"context"
	"log"
	"os"

	"github.com/hcasim/hcasim/capi"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: prebuild DIR")
	}
	if err := capi.Prebuild(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
