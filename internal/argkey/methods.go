package argkey

import (
	"fmt"
	"reflect"
)

// The drivers' interfaces mention their own types, so methods are found by
// name. Each name is a constant at its call: given a variable, the linker has
// to keep every exported method of the whole program.

func found(_ reflect.Method, ok bool) bool { return ok }

// rewritesQuery reports whether t may be a pgx.QueryRewriter.
func rewritesQuery(t reflect.Type) bool {
	return found(t.MethodByName("RewriteQuery"))
}

func encodesItself(t reflect.Type) bool {
	return t.Implements(valuerType) || hasDriverMethod(t)
}

// hasDriverMethod reports whether some driver prefers another of t's methods to
// Value. The result of Value is then no substitute: pgx sends a pgtype.Numeric
// to a bigint parameter, but not the text that its Value returns.
func hasDriverMethod(t reflect.Type) bool {
	return found(t.MethodByName("Decompose")) || // database/sql's decimals
		found(t.MethodByName("BinaryValue")) || // lib/pq; the rest are pgx's
		found(t.MethodByName("IndexType")) ||
		found(t.MethodByName("BoundTypes")) ||
		found(t.MethodByName("IsNull")) && found(t.MethodByName("Index")) ||
		found(t.MethodByName("BitsValue")) ||
		found(t.MethodByName("BoolValue")) ||
		found(t.MethodByName("BoxValue")) ||
		found(t.MethodByName("BytesValue")) ||
		found(t.MethodByName("CircleValue")) ||
		found(t.MethodByName("DateValue")) ||
		found(t.MethodByName("Float64Value")) ||
		found(t.MethodByName("HstoreValue")) ||
		found(t.MethodByName("Int64Value")) ||
		found(t.MethodByName("IntervalValue")) ||
		found(t.MethodByName("LineValue")) ||
		found(t.MethodByName("LsegValue")) ||
		found(t.MethodByName("NetipPrefixValue")) ||
		found(t.MethodByName("NumericValue")) ||
		found(t.MethodByName("PathValue")) ||
		found(t.MethodByName("PointValue")) ||
		found(t.MethodByName("PolygonValue")) ||
		found(t.MethodByName("TextValue")) ||
		found(t.MethodByName("TIDValue")) ||
		found(t.MethodByName("TimeValue")) ||
		found(t.MethodByName("TimestampValue")) ||
		found(t.MethodByName("TimestamptzValue")) ||
		found(t.MethodByName("TSVectorValue")) ||
		found(t.MethodByName("Uint32Value")) ||
		found(t.MethodByName("Uint64Value")) ||
		found(t.MethodByName("UUIDValue"))
}

// textsByMethod returns what pgx may send in place of a plain value, such as the name of an integer enum. That depends on
// the parameter's type, which is not known here. v must not be NULL.
func textsByMethod(v reflect.Value) (texts []string) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.NumMethod() == 0 || v.Type().Implements(valuerType) {
		return nil
	}
	if stringer, ok := reflect.TypeAssert[fmt.Stringer](v); ok && reflect.Indirect(v).Kind() != reflect.String {
		if text, ok := printed(stringer); ok {
			texts = append(texts, text)
		}
	}
	for _, method := range [...]reflect.Value{v.MethodByName("TextValue"), v.MethodByName("Int64Value")} {
		if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 2 {
			continue
		}
		if text, ok := Text(method.Call(nil)[0].Interface()); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// printed reports false if String panics, as an enum's often does for an unknown value. The driver may never call it.
func printed(s fmt.Stringer) (text string, ok bool) {
	defer func() { _ = recover() }()
	return s.String(), true
}
