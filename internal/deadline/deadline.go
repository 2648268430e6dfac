// Package deadline compares times of which the zero value means never.
package deadline

import "time"

// Earliest returns the first of the times that are not zero, or zero.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
