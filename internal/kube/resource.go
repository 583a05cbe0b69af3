package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	callTimeout = 15 * time.Second
	callTries   = 3
)

// Object is a pointer to a typed API object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Resource is one kind of object in one namespace.
//
// Calls that fail in passing are sent again. The first try of a write may have landed, so a
// conflict can be with the caller's own write: read back before deciding.
type Resource[T Object] struct {
	client          rest.Interface
	name, namespace string
	empty           func() T
	// remembers is set if its watches keep the last version of what has gone.
	remembers bool
}

func resource[S any, T interface {
	*S
	Object
}](client rest.Interface, name, namespace string) Resource[T] {
	return Resource[T]{client: client, name: name, namespace: namespace, empty: func() T { return new(S) }}
}

// Find reads an object. It returns nil if there is none.
func (r Resource[T]) Find(ctx context.Context, name string) (T, error) {
	found, err := r.exchange(ctx, "get", name, func() *rest.Request { return r.client.Get().Name(name) })
	if apierrors.IsNotFound(err) {
		return found, nil
	}
	return found, err
}

// Write creates an object that has no resourceVersion, and otherwise updates exactly that version.
func (r Resource[T]) Write(ctx context.Context, object T) (T, error) {
	name := object.GetName()
	if object.GetResourceVersion() == "" {
		return r.exchange(ctx, "create", name, func() *rest.Request { return r.client.Post().Body(object) })
	}
	return r.exchange(ctx, "update", name, func() *rest.Request { return r.client.Put().Name(name).Body(object) })
}

// TryCreate asks whether the server would create an object, and stores nothing.
func (r Resource[T]) TryCreate(ctx context.Context, object T) error {
	return r.call(ctx, "create", object.GetName(), func() *rest.Request { return r.client.Post().Param("dryRun", metav1.DryRunAll).Body(object) }, nil)
}

// Patch applies a JSON merge patch.
func (r Resource[T]) Patch(ctx context.Context, name string, patch []byte) (T, error) {
	return r.PatchAs(ctx, ownManager, name, patch)
}

// PatchAs does the same, and names the field manager that then owns what it sets.
func (r Resource[T]) PatchAs(ctx context.Context, manager, name string, patch []byte) (T, error) {
	return r.exchange(ctx, "patch", name, func() *rest.Request {
		return r.client.Patch(types.MergePatchType).Name(name).Param("fieldManager", manager).Body(patch)
	})
}

// TryPatch asks whether the server would apply a JSON merge patch, and stores nothing.
func (r Resource[T]) TryPatch(ctx context.Context, name string, patch []byte) error {
	return r.call(ctx, "patch", name, func() *rest.Request {
		return r.client.Patch(types.MergePatchType).Name(name).Param("dryRun", metav1.DryRunAll).Body(patch)
	}, nil)
}

// Delete removes an object, at exactly resourceVersion unless that is empty. One that is gone is no error.
func (r Resource[T]) Delete(ctx context.Context, name, resourceVersion string) error {
	options := &metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)} // a Job would orphan its pods
	if resourceVersion != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &resourceVersion}
	}
	err := r.call(ctx, "delete", name, func() *rest.Request { return r.client.Delete().Name(name).Body(options) }, nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// List reads the objects that match options into a list of their kind.
func (r Resource[T]) List(ctx context.Context, options metav1.ListOptions, into runtime.Object) error {
	return r.call(ctx, "list", "", func() *rest.Request { return r.client.Get().VersionedParams(&options, parameters) }, into)
}

func (r Resource[T]) exchange(ctx context.Context, verb, name string, request func() *rest.Request) (T, error) {
	reply := r.empty()
	if err := r.call(ctx, verb, name, request, reply); err != nil {
		var none T
		return none, err
	}
	return reply, nil
}

func (r Resource[T]) call(ctx context.Context, verb, name string, request func() *rest.Request, into runtime.Object) error {
	return retry(ctx, callTries, func() error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		result := request().Namespace(r.namespace).Resource(r.name).Do(ctx)
		err := result.Error()
		if err == nil && into != nil {
			err = result.Into(into)
		}
		if err != nil {
			return &Error{Verb: verb, Resource: r.name, Namespace: r.namespace, Name: name, Err: err}
		}
		return nil
	})
}
