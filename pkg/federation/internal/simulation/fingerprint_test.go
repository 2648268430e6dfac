package simulation

import (
	"fmt"
	"hash/maphash"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// fingerprints remembers values that must never change, with a hash of everything that each leads to.
type fingerprints struct {
	seed  maphash.Seed
	known map[identity]bool
	// values keeps each alive, so that no address is used twice.
	values []fingerprinted
}

type identity struct {
	kind    reflect.Type
	address unsafe.Pointer
}

type fingerprinted struct {
	value reflect.Value
	hash  uint64
}

func newFingerprints() *fingerprints {
	return &fingerprints{seed: maphash.MakeSeed(), known: map[identity]bool{}}
}

// add takes any value. A pointer or map that is known already costs nothing.
func (f *fingerprints) add(value reflect.Value) {
	switch value.Kind() {
	case reflect.Invalid:
		return
	case reflect.Pointer, reflect.Map:
		id := identity{value.Type(), value.UnsafePointer()}
		if value.IsNil() || f.known[id] {
			return
		}
		f.known[id] = true
	}
	hash := f.hash(value)
	f.values = append(f.values, fingerprinted{value, hash})
}

// check returns an error if any value has changed since it was added.
func (f *fingerprints) check() error {
	for _, known := range f.values {
		if f.hash(known.value) != known.hash {
			return fmt.Errorf("a shared %s has changed, and is now %.600v",
				known.value.Type(), fmt.Sprintf("%+v", known.value))
		}
	}
	return nil
}

// hash reads unexported fields too. It does not depend on the order of a map.
func (f *fingerprints) hash(v reflect.Value) (sum uint64) {
	mix := func(a, b uint64) uint64 { return maphash.Comparable(f.seed, [2]uint64{a, b}) }
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && v.Type().Elem() == reflect.TypeFor[time.Location]():
		// The local time zone is loaded when it is first used.
		return 0
	case kind == reflect.Pointer || kind == reflect.Interface:
		if !v.IsNil() {
			sum = mix(1, f.hash(v.Elem()))
		}
	case kind == reflect.Struct:
		sum = f.hashStruct(v, mix)
	case kind == reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			sum += mix(f.hash(entry.Key()), f.hash(entry.Value()))
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		sum = maphash.Bytes(f.seed, v.Bytes())
	case kind == reflect.Slice || kind == reflect.Array:
		for i := range v.Len() {
			sum = mix(sum, f.hash(v.Index(i)))
		}
	case kind == reflect.String:
		sum = maphash.String(f.seed, v.String())
	case kind == reflect.Bool:
		sum = uint64(count(v.Bool()))
	case v.CanInt():
		sum = uint64(v.Int())
	case v.CanUint():
		sum = v.Uint()
	case v.CanFloat():
		sum = maphash.Comparable(f.seed, v.Float())
	case kind != reflect.Func:
		panic("no fingerprint for a " + v.Type().String())
	}
	return sum
}

// hashStruct leaves out caches: atomic fields, and the maps that follow a mutex.
// What a cache holds is shared too, so each of its entries gets a fingerprint of its own.
func (f *fingerprints) hashStruct(v reflect.Value, mix func(a, b uint64) uint64) (sum uint64) {
	guarded := false
	for i := range v.NumField() {
		switch field := v.Field(i); {
		case field.Type() == reflect.TypeFor[sync.Mutex]():
			guarded = true
		case field.Type().PkgPath() == reflect.TypeFor[atomic.Bool]().PkgPath():
		case guarded && field.Kind() == reflect.Map:
			for entry := field.MapRange(); entry.Next(); {
				f.addCached(entry.Value())
			}
		default:
			sum = mix(sum, f.hash(field))
		}
	}
	return sum
}

// addCached takes a pointer, or a struct that holds pointers.
func (f *fingerprints) addCached(entry reflect.Value) {
	if entry.Kind() != reflect.Struct {
		f.add(entry)
		return
	}
	for _, field := range entry.Fields() {
		if field.Kind() == reflect.Pointer {
			f.add(field)
		}
	}
}
