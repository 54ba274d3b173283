package main

// parsed is a flag whose text is checked and converted as it is given.
type parsed[T any] struct {
	value *T
	parse func(string) (T, error)
}

func (parsed[T]) String() string { return "" }
func (parsed[T]) Type() string   { return "string" }

func (f parsed[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}
