package approval

// The limits of the queue.
const (
	MaxRequests   = maxRequests
	LargeRequest  = largeRequest
	MaxLargeBytes = maxLargeBytes
)
