package timeline

// inFlight is how many frames, requests or buffers can be between two ports and still be followed.
const inFlight = 4096

// recent is a map that forgets a key once inFlight others have been put after it, or somewhat later.
type recent[K comparable, V any] struct{ young, old map[K]V }

func (r *recent[K, V]) get(key K) V {
	if value, ok := r.young[key]; ok {
		return value
	}
	return r.old[key]
}

func (r *recent[K, V]) put(key K, value V) {
	if r.young == nil || len(r.young) >= inFlight {
		r.young, r.old = map[K]V{}, r.young
	}
	r.young[key] = value
}

func (r *recent[K, V]) remove(key K) {
	delete(r.young, key)
	delete(r.old, key)
}

// queues is a recent map of bounded lists.
type queues[K comparable, V any] struct{ recent[K, []V] }

func (q *queues[K, V]) set(key K, list []V) {
	if len(list) == 0 {
		q.remove(key)
	} else {
		q.put(key, list[max(0, len(list)-inFlight):])
	}
}

func (q *queues[K, V]) push(key K, value V) { q.set(key, append(q.get(key), value)) }
