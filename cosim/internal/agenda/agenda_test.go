package agenda

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/internal/clock"
)

func TestOrderIsThatOfAStableSort(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 1))
	var agenda Agenda[int]
	var want []entry[int]
	for item := range 5000 {
		switch choice := dice.IntN(100); {
		case choice < 52:
			due := dice.Uint64N(20)
			agenda.Add(due, item)
			want = append(want, entry[int]{due, item})
			slices.SortStableFunc(want, func(a, b entry[int]) int { return cmp.Compare(a.due, b.due) })
		case choice < 53:
			agenda.Remove(func(item int) bool { return item%3 == 0 })
			want = slices.DeleteFunc(want, func(e entry[int]) bool { return e.item%3 == 0 })
		case len(want) == 0:
			require.Equal(t, uint64(clock.Never), agenda.Next())
		default:
			got := entry[int]{agenda.Next(), agenda.Pop()}
			require.Equal(t, want[0], got)
			want = want[1:]
		}
	}
}
