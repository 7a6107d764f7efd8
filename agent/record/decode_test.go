package record_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"spoofwall/agent/record"
)

const start = `{"time":"2027-01-02T03:04:05.678Z","event":"ban","ip":"2001:db8::1"`

func TestParseReadsAsTheStandardLibraryDoes(t *testing.T) {
	for _, rest := range []string{
		"}\r\n", `,"prefix":"2001:db8::/64","strike":2,"identity":"impostor","decision":"ban","later":{"ip":"192.0.2.1"}}`,
		`,"user_agent":"\",\"ip\":\"192.0.2.1 \u202e\ud83d\ude00\\","robot":null,"proxy":""}`,
		`,"evidence":{"ptr":[],"forward":["192.0.2.1"],"lists":[{"url":"u","contains":true}]}}`,
	} {
		var want record.Record
		wantErr := json.Unmarshal([]byte(start+rest), &want)
		got, err := record.Parse([]byte(start + rest))
		if err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v\nwant %+v, %v", got, err, want, wantErr)
		}
	}
}

func TestOnlyDecodeTakesTheValuesOfALaterVersion(t *testing.T) {
	for _, rest := range []string{`,"identity":"signed"}`, `,"decision":"slow"}`, `,"strike":"2"}`, `,"robot":7}`, `,"evidence":{"ptr":7}}`} {
		if _, err := record.Parse([]byte(start + rest)); err == nil {
			t.Errorf("Parse took %s", rest)
		}
		if err := new(record.Line).Decode(start+rest, nil); err != nil {
			t.Errorf("Decode refused %s: %v", rest, err)
		}
	}
}

func TestDamageIsRefused(t *testing.T) {
	for _, line := range []string{"", "{}", start, start + "}}", start + `,"prefix":"::/0"}`, start + `,"ip":"::ffff:192.0.2.1"}`,
		start + `,"until":"soon"}`, start + `,"later":` + strings.Repeat("[", 16<<20) + "}"} {
		if _, err := record.Parse([]byte(line)); err == nil {
			t.Errorf("Parse took %.200s", line)
		}
	}
}

func TestGroundsAreReadFromWhatIsWritten(t *testing.T) {
	want := record.Grounds{Site: "shop.example", Robot: "Googlebot", UserAgent: `Googlebot","robot":"x`}
	line := record.AppendJSON(nil, &record.Record{Site: want.Site, Robot: want.Robot, UserAgent: want.UserAgent})
	if got := record.ParseGrounds(line); got != want {
		t.Errorf("got %+v", got)
	}
}
