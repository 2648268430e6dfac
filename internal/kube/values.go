package kube

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The functions here take and return Go values where a Client has JSON. A typed
// object lacks the fields that this binary does not know; an Unstructured keeps them.

// From encodes a value as an Object.
func From(value any) (*Object, error) {
	raw, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return Parse(raw)
}

// GetAs reads an object as an API type.
func GetAs[T any](ctx context.Context, c *Client, res Resource, ns, name string) (*T, error) {
	object, err := c.Get(ctx, res, ns, name)
	if err != nil {
		return nil, err
	}
	return As[T](object)
}

// KeepAs is the keep function of a Watch that stores an API type. An object that does not decode is absent.
func KeepAs[T any](o *Object) (*T, bool) {
	typed, err := As[T](o)
	return typed, err == nil
}

// Save creates an object that has no resourceVersion, and otherwise replaces that version.
func Save(ctx context.Context, c *Client, res Resource, o metav1.Object, opts WriteOptions) (*Object, error) {
	body, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	if o.GetResourceVersion() == "" {
		return c.Create(ctx, res, o.GetNamespace(), body, opts)
	}
	return c.Update(ctx, res, o.GetNamespace(), o.GetName(), body, opts)
}

// Apply is server-side apply, and takes over the fields that other managers own.
func Apply(ctx context.Context, c *Client, res Resource, o metav1.Object, dryRun bool) (*Object, error) {
	body, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	opts := WriteOptions{Force: true, DryRun: dryRun}
	return c.Patch(ctx, res, o.GetNamespace(), o.GetName(), types.ApplyPatchType, body, opts)
}

// Merge sends a merge patch for the object of o's name. Any precondition must be in the patch.
func Merge[P any](
	ctx context.Context, c *Client, res Resource, o metav1.Object, patch P, opts WriteOptions,
) (*Object, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, res, o.GetNamespace(), o.GetName(), types.MergePatchType, body, opts)
}

// Remove deletes o, and no later object of its name. One that is gone already is no error.
func Remove(ctx context.Context, c *Client, res Resource, o metav1.Object) error {
	sameUID := metav1.NewPreconditionDeleteOptions(string(o.GetUID()))
	if err := c.Delete(ctx, res, o.GetNamespace(), o.GetName(), *sameUID); !IsAbsent(err) {
		return err
	}
	return nil
}
