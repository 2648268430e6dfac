package kube

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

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
	if err := c.Each(ctx, res, ns, opts, func(o *Object) { objects = append(objects, o) }); err != nil {
		return nil, err
	}
	return objects, nil
}

// Each is List for collections that should not be held in memory. After an
// error, visit has seen only some of the objects.
func (c *Client) Each(
	ctx context.Context, res Resource, ns string, opts metav1.ListOptions, visit func(*Object),
) error {
	req, err := selectionRequest(res, ns, opts.LabelSelector, opts.FieldSelector)
	if err != nil {
		return err
	}
	if opts.ResourceVersion != "" {
		req.query.Set("resourceVersion", opts.ResourceVersion)
	}
	_, err = c.list(ctx, req, cmp.Or(opts.Limit, pageSize), visit)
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
	page, err := c.listPage(ctx, req, func(o *Object) { names = append(names, o.Name) })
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
func (c *Client) list(ctx context.Context, req *request, limit int64, visit func(*Object)) (string, error) {
	req.query.Set("limit", strconv.FormatInt(limit, 10))
	for {
		page, err := c.listPage(ctx, req, visit)
		if err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
		if page.Continue == req.query.Get("continue") {
			return "", req.failed(errors.New("the server repeats a page"))
		}
		req.query.Del("resourceVersion")
		req.query.Set("continue", page.Continue)
	}
}

func (c *Client) listPage(ctx context.Context, req *request, visit func(*Object)) (metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	body, err := c.open(ctx, req)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	page, err := newStream(body).list(req.res, visit)
	if err != nil {
		return metav1.ListMeta{}, req.failed(err)
	}
	// HTTP/1 reuses a connection only after its body was read to the end.
	_, _ = io.CopyN(io.Discard, body, 64)
	return page, nil
}
