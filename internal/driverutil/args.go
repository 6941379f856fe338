package driverutil

import (
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"
	"strconv"
)

// stackArgs is how many arguments a call can save without allocating.
const stackArgs = 16

// call converts args for c, and for s unless it is nil, and gives them to run.
// Any error puts the originals back: conversion loses information, and the next
// attempt may have another checker.
func call[T any](c driver.Conn, s driver.Stmt, args []driver.NamedValue, run func([]driver.NamedValue) (T, error)) (T, error) {
	var stack [stackArgs]driver.NamedValue
	originals := append(stack[:0], args...)

	converted, err := convert(c, s, args, originals)
	if err == nil {
		var out T
		out, err = run(converted)
		if err == nil {
			return out, nil
		}
	}
	copy(args, originals)
	var none T
	return none, err
}

// callOld is call for a method that takes neither a context nor names.
func callOld[T any](ctx context.Context, c driver.Conn, s driver.Stmt, args []driver.NamedValue, run func([]driver.Value) (T, error)) (T, error) {
	return call(c, s, args, func(args []driver.NamedValue) (none T, err error) {
		values := make([]driver.Value, len(args))
		for i, arg := range args {
			if arg.Name != "" {
				return none, errNamed
			}
			values[i] = arg.Value
		}
		if err := ctx.Err(); err != nil {
			return none, err
		}
		return run(values)
	})
}

// convert checks each of src into dst, which starts as a copy of it, and
// returns the part of dst that the driver did not ask to remove.
func convert(c driver.Conn, s driver.Stmt, dst, src []driver.NamedValue) ([]driver.NamedValue, error) {
	ch := checkersOf(c, s)
	n := 0
	name := ""
	for _, arg := range src {
		// In database/sql a removed argument's name stays in its slot, and goes
		// to the next argument unless that has one of its own.
		if arg.Name != "" {
			name = arg.Name
		}
		nv := &dst[n]
		*nv = driver.NamedValue{Name: name, Ordinal: n + 1, Value: arg.Value}
		switch err := ch.check(nv); err {
		case nil:
			n++
			name = ""
		case driver.ErrRemoveArgument:
			name = nv.Name
		default:
			return nil, fmt.Errorf("sql: converting argument %s type: %w", describe(nv), err)
		}
	}
	if ch.inputs != -1 && n != ch.inputs {
		return nil, fmt.Errorf("sql: expected %d arguments, got %d", ch.inputs, n)
	}
	return dst[:n], nil
}

func describe(nv *driver.NamedValue) string {
	if nv.Name != "" {
		return "with name " + strconv.Quote(nv.Name)
	}
	return "$" + strconv.Itoa(nv.Ordinal)
}

// checkers holds what a driver offers for checking the arguments of one call.
type checkers struct {
	checker driver.NamedValueChecker // the statement's, else the connection's, else nil
	columns driver.ColumnConverter   //nolint:staticcheck // Old drivers have it; nil for the rest.
	inputs  int                      // -1 if unknown
}

func checkersOf(c driver.Conn, s driver.Stmt) checkers {
	ch := checkers{inputs: -1}
	if s != nil {
		ch.inputs = s.NumInput()
		ch.checker, _ = s.(driver.NamedValueChecker)
		ch.columns, _ = s.(driver.ColumnConverter) //nolint:staticcheck // Old drivers have it.
	}
	if ch.checker == nil {
		ch.checker, _ = c.(driver.NamedValueChecker)
	}
	return ch
}

// check offers nv to each checker in turn until one does not answer ErrSkip.
func (ch *checkers) check(nv *driver.NamedValue) error {
	err := driver.ErrSkip
	if ch.checker != nil {
		err = ch.checker.CheckNamedValue(nv)
	}
	if err == driver.ErrSkip && ch.columns != nil {
		err = ch.checkColumn(nv)
	}
	// This repeats only for a Valuer that answers ErrSkip: the failure leaves
	// nil behind, and database/sql goes on to send that.
	for err == driver.ErrSkip {
		nv.Value, err = driver.DefaultParameterConverter.ConvertValue(nv.Value)
	}
	return err
}

func (ch *checkers) checkColumn(nv *driver.NamedValue) error {
	if ch.inputs >= 0 && nv.Ordinal > ch.inputs {
		return nil // There is no such column; convert reports the count.
	}
	if valuer, ok := nv.Value.(driver.Valuer); ok {
		v, err := valueOf(valuer)
		if err != nil {
			return err
		}
		if !driver.IsValue(v) {
			return fmt.Errorf("non-subset type %T returned from Value", v)
		}
		nv.Value = v
	}
	before := nv.Value
	var err error
	nv.Value, err = ch.columns.ColumnConverter(nv.Ordinal - 1).ConvertValue(before)
	if err == nil && !driver.IsValue(nv.Value) {
		return fmt.Errorf("driver ColumnConverter error converted %T to unsupported type %T", before, nv.Value)
	}
	return err
}

// valueOf calls Value, but reads a nil pointer as NULL if the method has a
// value receiver, since calling that would panic.
func valueOf(valuer driver.Valuer) (driver.Value, error) {
	v := reflect.ValueOf(valuer)
	if v.Kind() == reflect.Pointer && v.IsNil() && v.Type().Elem().Implements(reflect.TypeFor[driver.Valuer]()) {
		return nil, nil
	}
	return valuer.Value()
}
