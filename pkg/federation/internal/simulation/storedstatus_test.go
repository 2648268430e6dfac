package simulation

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// storedStatus returns what is left of a status after a trip through JSON. The trip itself
// is slow, so only a traced history makes it, to prove that the result is the same.
func (w *world) storedStatus(sent *v1alpha1.PropagationStatus) v1alpha1.PropagationStatus {
	stored := sent.DeepCopy()
	dropWhatJSONLoses(reflect.ValueOf(stored))
	if w.tracing {
		want := new(v1alpha1.PropagationStatus)
		if err := json.Unmarshal(must(json.Marshal(sent)), want); err != nil || !reflect.DeepEqual(stored, want) {
			panic(fmt.Sprintf("dropWhatJSONLoses gives %+v, and JSON gives %+v (error: %v)", stored, want, err))
		}
	}
	return *stored
}

// dropWhatJSONLoses rounds times, drops empty lists and maps, and replaces bytes that are not UTF-8.
func dropWhatJSONLoses(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String && !utf8.ValidString(v.String()):
		v.SetString(string([]rune(v.String())))
	case kind == reflect.Pointer && !v.IsNil():
		dropWhatJSONLoses(v.Elem())
	case (kind == reflect.Slice || kind == reflect.Map) && v.Len() == 0:
		v.SetZero()
	case kind == reflect.Slice:
		for i := range v.Len() {
			dropWhatJSONLoses(v.Index(i))
		}
	case kind == reflect.Struct:
		switch value := v.Addr().Interface().(type) {
		case *metav1.Time:
			value.Time = storedTime(value.Time, time.Second)
		case *metav1.MicroTime:
			value.Time = storedTime(value.Time, time.Microsecond)
		default:
			for i := range v.NumField() {
				dropWhatJSONLoses(v.Field(i))
			}
		}
	}
}

func storedTime(t time.Time, precision time.Duration) time.Time {
	if t.IsZero() {
		return time.Time{}
	}
	return t.Truncate(precision).Local()
}
