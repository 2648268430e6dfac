// Package simulation runs both sides of the controller against a simulated host and simulated
// members, on one goroutine and a fake clock. It has only tests.
//
// A history is a function of its seed. The seed picks its size, the fleet, the actions of users and
// the faults, and how late each reconcile, sync, watch event and pod is. The controller is driven
// only by its own event handlers and wake-ups, so one that is missed leaves work undone.
//
// The controller, the workers, apply.Writer and history.Store are the product's own. The API
// servers, the watches, the work queues, the DaemonSet controller and the kubelet are simulated.
//
// The rules judge every write by the true state of the world, and call nothing of the controller's.
//
//   - To add something that can happen, add a line to actions in actions_test.go.
//   - To add a promise, add a line to rules in rules_test.go.
//   - To change how large histories are, edit size_test.go.
//   - What the controller is known not to promise is in exemptions_test.go, and nowhere else.
package simulation
