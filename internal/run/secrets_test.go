package run

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tfagent/tfagent/internal/testenv"
)

func someSecrets(count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprintf("canary-%03d-end", i))
	}
	return values
}

func TestASecretIsRememberedOnceItReachesAStateInAnyEncoding(t *testing.T) {
	const secret = `p@ss "<word>"`
	escaped, err := json.Marshal(secret)
	testenv.Must(t, err)
	for _, form := range []string{secret, string(escaped), "p%40ss+%22%3Cword%3E%22", base64.StdEncoding.EncodeToString([]byte("user:" + secret))} {
		s := &secrets{unseen: []string{"only-in-the-environment", secret}}
		s.note([]byte(`{"resources": []}`))
		testenv.Equal(t, "that there is anything to store", s.changed, false)
		for range 2 {
			s.note([]byte("before " + form + " after"))
			testenv.Equal(t, "what is to be stored for "+form, fmt.Sprint(s.changed, s.found), fmt.Sprint(true, []string{secret}))
		}
	}
}

func TestOldSecretsStayUntilThereAreTooManyAndThenOnlyThoseInTheState(t *testing.T) {
	state := []byte("canary-007-end and brand-new-value")
	few := &secrets{found: someSecrets(pruneAbove)}
	few.noteState(state)
	testenv.Equal(t, "what is kept of a few", fmt.Sprint(few.changed, len(few.found)), fmt.Sprint(false, pruneAbove))

	many := &secrets{found: someSecrets(pruneAbove + 1), current: []string{"brand-new-value", "canary-008-end"}}
	many.noteState(state)
	testenv.Equal(t, "what is kept of many", fmt.Sprint(many.changed, many.found), "true [canary-007-end brand-new-value]")
	many.note([]byte("canary-008-end"))
	testenv.Contains(t, fmt.Sprint(many.found), "canary-008-end")

	inUse := &secrets{found: someSecrets(pruneAbove + 1)}
	inUse.noteState([]byte(strings.Join(inUse.found, " ")))
	testenv.Equal(t, "what is kept of many in use", fmt.Sprint(inUse.changed, len(inUse.found)), fmt.Sprint(false, pruneAbove+1))
}

func TestExactlyTheSecretsThatATextHoldsAreFound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		all := someSecrets(random.IntN(20))
		held := slices.DeleteFunc(slices.Clone(all), func(string) bool { return random.IntN(3) > 0 })
		testenv.Equal(t, "what is found", fmt.Sprint(occurring(all, []byte(strings.Join(held, ",")))), fmt.Sprint(held))
	}
}

func TestASecretIsFoundWhereALargeStateIsCutIntoPieces(t *testing.T) {
	const secret = "canary-4711"
	for _, at := range []int{1<<20 - len(secret), 1<<20 - 5, 1 << 20} {
		testenv.Equal(t, fmt.Sprint("that it is found at ", at), holdsAny([]string{secret}, []byte(strings.Repeat(" ", at)+secret)), true)
	}
}
