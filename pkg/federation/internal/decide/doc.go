// Package decide is the root of the controller's decisions. Each package below it is made of pure functions
// of a snapshot and a time: it has no client, reads no clock and starts no goroutine. The depguard and
// forbidigo rules in .golangci.yml, and this package's test, hold them to that.
package decide
