package launch

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/internal/testcmd"
)

const hogVariable = "GUARD_TEST_HOG"

func TestMain(m *testing.M) {
	if os.Getenv(hogVariable) == "" {
		m.Run()
		return
	}
	status, err := Guard(func() int {
		fmt.Fprintln(os.Stderr, "its own line")
		if os.Getenv(hogVariable) == "panics" {
			panic("a bug")
		}
		runtime.KeepAlive(make([]byte, 8*MemoryLimit()))
		return 0
	})
	fmt.Println(status, err)
}

func TestOnlyADumpForLackOfMemoryIsHidden(t *testing.T) {
	hog := func(limit, how string) string {
		return testcmd.New(t, "sh", "-c", fmt.Sprintf(`ulimit %s; %s=%s "$0"`, limit, hogVariable, how), os.Args[0]).Succeed()
	}
	assert.Equal(t, "its own line\n0 cannot allocate memory\n", hog("-v 4000000", "eats"))
	assert.Equal(t, "its own line\n0 cannot allocate memory\n", hog("-d 1000000", "eats"))
	assert.Regexp(t, `(?s)panic: a bug.*goroutine.*2 <nil>`, hog("-v 4000000", "panics"))
}
