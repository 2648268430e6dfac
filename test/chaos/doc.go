// Package chaos edits Propagations while it breaks everything around the
// controller, and has package check judge what the clusters stored.
//
// A seed decides the steps of one installation. Batches of seeds run side by side on one
// fleet, each with its own namespace, controllers and proxies; faults of the API
// servers themselves hit them all. A seed repeats the steps, not their timing.
//
// Run it with "make chaos".
package chaos
