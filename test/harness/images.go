package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
)

// ImageChange is a write by which the controller created a copy, or gave its first container another image.
type ImageChange struct {
	Time  time.Time
	Image string
}

func (c ImageChange) String() string {
	return fmt.Sprintf("%s %s", c.Time.Format("15:04:05.000"), c.Image)
}

// ImageChanges returns the changes to a copy since a time. They come from the
// audit log, so an image that the cluster had for only a moment is among them.
func (c *Cluster) ImageChanges(name string, since time.Time) (changes []ImageChange) {
	c.env.T.Helper()
	var last string
	for _, write := range c.Writes().Of("daemonsets") {
		if write.Name != name || write.Verb == "delete" || write.Code >= http.StatusMultipleChoices {
			continue
		}
		var ds appsv1.DaemonSet
		c.env.Must(json.Unmarshal(write.Body, &ds))
		containers := ds.Spec.Template.Spec.Containers
		c.env.Must(Expect(len(containers) > 0, "%s did not send a whole DaemonSet: %s", write, write.Body))
		image := containers[0].Image
		if write.Time.After(since) && (image != last || write.Verb == "create") {
			changes = append(changes, ImageChange{write.Time, image})
		}
		last = image
	}
	return changes
}
