package mad

import "slices"

// A codec moves fields into big-endian bytes, which are zero at first, or out of them.
type codec struct {
	body   []byte
	writes bool
}

// number counts bits from the most significant of byte at.
func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *codec, at, first, width int, value *T) {
	var read T
	for i := range width {
		place, shift := &c.body[at+(first+i)/8], 7-(first+i)%8
		if c.writes {
			*place |= byte(*value>>(width-1-i)&1) << shift
		}
		read = read<<1 | T(*place>>shift&1)
	}
	*value = read
}

func (c *codec) array(at int, value []byte) {
	if c.writes {
		copy(c.body[at:], value)
	} else {
		copy(value, c.body[at:])
	}
}

func (c *codec) slice(at, length int, value *[]byte) {
	if c.writes {
		copy(c.body[at:][:length], *value)
	} else {
		*value = slices.Clone(c.body[at:][:length])
	}
}

// counted is information whose length stands in a field of its own. One byte too many shows an excess.
func (c *codec) counted(lengthAt, width, at int, value *[]byte) {
	length := uint8(min(len(*value), MaxInfo))
	number(c, lengthAt, 0, width, &length)
	c.slice(at, min(int(length), MaxInfo+1), value)
}
