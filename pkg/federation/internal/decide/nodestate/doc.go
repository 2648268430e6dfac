// Package nodestate pairs the nodes of one cluster with the pods of one DaemonSet.
//
// Nodes and pods are reduced to the few facts that decisions need, so that a
// large cluster can be held in memory. Which nodes should run a pod, and which
// pods are current, is decided the way the DaemonSet controller decides it.
package nodestate
