package seed

import "testing"

func TestAFilterKeepsWhatItNamesAndWhatIsNoObject(t *testing.T) {
	filter := AllBut(Fields{"a": nil, "b": Only(Fields{"a": All, "c": AllBut(Fields{"b": nil})})})
	got, err := filter.apply([]byte(`{"a":1,"b":[{"a":{"b":2},"b":3,"c":{"a":4,"b":5}},null,"x"],"c":{"a":6}}`))
	if want := `{"b":[{"a":{"b":2},"c":{"a":4}},null,"x"],"c":{"a":6}}`; string(got) != want || err != nil {
		t.Errorf("got %s and the error %v", got, err)
	}
	if _, err := filter.apply([]byte(`{"a": [1, }`)); err == nil {
		t.Error("broken JSON has passed")
	}
}
