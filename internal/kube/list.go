package kube

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pageSize         = 500
	metadataListType = jsonType + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," + jsonType
)

// List returns every matching object, in all namespaces if ns is empty. It
// reads the selectors and resourceVersion of opts, and Limit as the page size.
func (c *Client) List(ctx context.Context, res Resource, ns string, opts metav1.ListOptions) ([]*Object, error) {
	var objects []*Object
	err := c.each(ctx, res, ns, opts, c.budget(maxHeldBytes), func(o *Object) { objects = append(objects, o) })
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// Each is List for collections that should not be held in memory. After an
// error, visit has seen only some of the objects.
func (c *Client) Each(
	ctx context.Context, res Resource, ns string, opts metav1.ListOptions, visit func(*Object),
) error {
	if res == Pods {
		// The pods of a large cluster come to gigabytes, so only their number is limited.
		return c.each(ctx, res, ns, opts, budget{}, visit)
	}
	return c.each(ctx, res, ns, opts, c.budget(maxVisitedBytes), visit)
}

func (c *Client) each(
	ctx context.Context, res Resource, ns string, opts metav1.ListOptions, memory budget, visit func(*Object),
) error {
	req, err := selectionRequest(res, ns, opts.LabelSelector, opts.FieldSelector)
	if err != nil {
		return err
	}
	if opts.ResourceVersion != "" {
		req.query.Set("resourceVersion", opts.ResourceVersion)
	}
	_, err = c.list(ctx, req, cmp.Or(opts.Limit, pageSize), func(o *Object) error {
		visit(o)
		return memory.add(memory.sizeOf(o))
	})
	return err
}

// Names returns the names of up to limit matching objects, in one request, and whether those are all.
func (c *Client) Names(
	ctx context.Context, res Resource, ns, labelSelector string, limit int,
) (names []string, all bool, err error) {
	req, err := selectionRequest(res, ns, labelSelector, "")
	if err != nil {
		return nil, false, err
	}
	req.accept = metadataListType
	req.query.Set("limit", strconv.Itoa(limit))
	memory := c.budget(maxHeldBytes)
	page, err := c.listPage(ctx, req, func(o *Object) error {
		names = append(names, o.Name)
		return memory.add(memory.sizeOf(o.Name))
	})
	return names, err == nil && page.Continue == "", err
}

func selectionRequest(res Resource, ns, labelSelector, fieldSelector string) (*request, error) {
	req, err := collectionRequest(http.MethodGet, res, ns)
	if labelSelector != "" {
		req.query.Set("labelSelector", labelSelector)
	}
	if fieldSelector != "" {
		req.query.Set("fieldSelector", fieldSelector)
	}
	return req, err
}

// list returns the resourceVersion from which a watch continues it.
func (c *Client) list(ctx context.Context, req *request, limit int64, visit func(*Object) error) (string, error) {
	req.query.Set("limit", strconv.FormatInt(limit, 10))
	started, objects := time.Now(), 0
	count := func(o *Object) error {
		objects++
		if objects > maxListObjects {
			return errTooManyObjects
		}
		return visit(o)
	}
	for pages := 1; ; pages++ {
		page, err := c.listPage(ctx, req, count)
		switch {
		case err != nil || page.Continue == "":
			return page.ResourceVersion, err
		case page.Continue == req.query.Get("continue"):
			return "", req.failed(errors.New("the server repeats a page"))
		case pages == maxListPages:
			return "", req.failed(errTooManyPages)
		case time.Since(started) > maxListTime:
			return "", req.failed(errListTooSlow)
		}
		req.query.Del("resourceVersion")
		req.query.Set("continue", page.Continue)
	}
}

func (c *Client) listPage(ctx context.Context, req *request, visit func(*Object) error) (metav1.ListMeta, error) {
	ctx, cancel := WithTimeout(ctx, c, c.timeout)
	defer cancel()
	body, err := c.open(ctx, req)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	page, err := newStream(body).list(req.res, visit)
	if err != nil {
		return metav1.ListMeta{}, req.failed(orTimeout(ctx, err))
	}
	// HTTP/1 reuses a connection only after its body was read to the end.
	_, _ = io.CopyN(io.Discard, body, 64)
	return page, nil
}
