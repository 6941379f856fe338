package pgxscan

import (
	"database/sql/driver"
	"reflect"
	"slices"
	"strings"
	"sync"
)

const pgtypePath = "github.com/jackc/pgx/v5/pgtype"

// ConnTypes is the *pgtype.Map of one connection. Only the connection's holder
// may use it. The zero value is ready.
type ConnTypes struct {
	live, byOID, byName reflect.Value // the map, its TypeForOID and its TypeForName
	names               map[string]typeName
}

type typeName struct {
	lower      reflect.Value // the argument for TypeForName
	builtInOID uint32        // zero unless pgx comes with a type of this name
}

func (m *ConnTypes) open(conn driver.Conn) {
	if m.names == nil {
		m.live = reflect.ValueOf(conn).MethodByName("Conn").Call(nil)[0].MethodByName("TypeMap").Call(nil)[0]
		m.byOID = m.live.MethodByName("TypeForOID")
		m.byName = m.live.MethodByName("TypeForName")
		m.names = map[string]typeName{}
	}
}

// lookUp calls TypeForOID or TypeForName. The *pgtype.Type is nil if there is none.
func lookUp(method, key reflect.Value) reflect.Value { return method.Call([]reflect.Value{key})[0] }

func oidOf(typ reflect.Value) uint32 { return uint32(typ.Elem().FieldByName("OID").Uint()) }

// defaultMap returns what pgtype.NewMap would, which is the copy of a zero Map.
func defaultMap(mapType reflect.Type) reflect.Value {
	return reflect.New(mapType.Elem()).MethodByName("Copy").Call(nil)[0]
}

// named returns the type that a column's DatabaseTypeName seems to stand for, or
// a nil pointer. That is certain only for a built-in type, because the name has
// lost its letter case and its schema.
func (m *ConnTypes) named(databaseTypeName string) (typ reflect.Value, builtIn bool) {
	name, ok := m.names[databaseTypeName]
	if !ok {
		name.lower = reflect.ValueOf(strings.ToLower(databaseTypeName))
		if typ := lookUp(defaultMap(m.live.Type()).MethodByName("TypeForName"), name.lower); !typ.IsNil() {
			name.builtInOID = oidOf(typ)
		}
		m.names[databaseTypeName] = name
	}
	typ = lookUp(m.byName, name.lower)
	return typ, !typ.IsNil() && oidOf(typ) == name.builtInOID
}

// A resultTypes holds the types of one result's columns as they were registered
// when it was read. A hook may register others before the connection's next query.
type resultTypes struct {
	mapType  reflect.Type
	list     []reflect.Value // each is a *pgtype.Type, which pgx forbids changing
	wrappers reflect.Value   // a copy of the map's TryWrapScanPlanFuncs

	// A Map and its enum codecs fill caches without a lock, so each scan takes a
	// map with codecs of its own from here.
	idle sync.Pool
}

func (m *ConnTypes) newTypes() *resultTypes {
	wrappers := m.live.Elem().FieldByName("TryWrapScanPlanFuncs")
	return &resultTypes{mapType: m.live.Type(), wrappers: reflect.AppendSlice(reflect.Zero(wrappers.Type()), wrappers)}
}

// typesOf returns conn's types for the OIDs, or nil if a replay cannot use them.
func (m *ConnTypes) typesOf(conn driver.Conn, oids []uint32) *resultTypes {
	m.open(conn)
	types := m.newTypes()
	for _, oid := range oids {
		if !types.add(m, lookUp(m.byOID, reflect.ValueOf(oid))) {
			return nil
		}
	}
	return types
}

// add adds typ, unless it is nil, and the types of its elements and fields. It
// reports false if a replay cannot use one of their codecs.
func (t *resultTypes) add(m *ConnTypes, typ reflect.Value) bool {
	if typ.IsNil() || slices.ContainsFunc(t.list, typ.Equal) {
		return true
	}
	t.list = append(t.list, typ)
	return t.walk(m, typ.Elem(), oidOf(typ))
}

// walk is add for v, which is part of the type with that OID.
func (t *resultTypes) walk(m *ConnTypes, v reflect.Value, oid uint32) bool {
	switch v.Kind() {
	case reflect.Interface:
		// A codec from another package can be shared only if it has no state. It must
		// also leave binary values alone, since their bytes are rebuilt from them.
		if codec := reflect.Indirect(v.Elem()); codec.IsValid() && codec.Type().PkgPath() != pgtypePath {
			return codec.Type().Size() == 0 && !mayBeBinary(oid)
		}
		return t.walk(m, v.Elem(), oid)
	case reflect.Pointer:
		if v.IsNil() || v.Type() != t.list[0].Type() {
			return v.Type().Elem().PkgPath() != pgtypePath || t.walk(m, v.Elem(), oid)
		}
		// pgx tries an element's own codec first, and then the one registered for its OID.
		oid = oidOf(v)
		return t.walk(m, v.Elem(), oid) && t.add(m, lookUp(m.byOID, reflect.ValueOf(oid)))
	case reflect.Slice:
		for i := range v.Len() {
			if !t.walk(m, v.Index(i), oid) {
				return false
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() && !t.walk(m, field, oid) {
				return false
			}
		}
	}
	return true
}

// scan does what the connection's Map.Scan did. It is safe for concurrent use.
func (t *resultTypes) scan(oid uint32, format int16, wire []byte, dest any) error {
	m := t.idle.Get()
	if m == nil {
		fresh := defaultMap(t.mapType)
		fresh.Elem().FieldByName("TryWrapScanPlanFuncs").Set(t.wrappers)
		for _, typ := range t.list {
			fresh.MethodByName("RegisterType").Call([]reflect.Value{cloneType(typ)})
		}
		m = fresh.Interface()
	}
	err := m.(interface {
		Scan(oid uint32, format int16, src []byte, dest any) error
	}).Scan(oid, format, wire, dest)
	t.idle.Put(m)
	return err
}

// cloneType copies a *pgtype.Type or a part of one. pgtype's codecs keep their
// settings in exported fields, which are copied, and their caches in the others.
func cloneType(v reflect.Value) reflect.Value {
	t := v.Type()
	switch {
	case t.Kind() == reflect.Interface && !v.IsNil():
		return cloneType(v.Elem())
	case t.Kind() == reflect.Pointer && t.Elem().PkgPath() == pgtypePath && !v.IsNil():
		clone := reflect.New(t.Elem())
		clone.Elem().Set(cloneType(v.Elem()))
		return clone
	case t.Kind() == reflect.Struct && t.PkgPath() == pgtypePath:
		clone := reflect.New(t).Elem()
		for i := range t.NumField() {
			if field := clone.Field(i); field.CanSet() {
				field.Set(cloneType(v.Field(i)))
			}
		}
		return clone
	case t.Kind() == reflect.Slice:
		clone := reflect.MakeSlice(t, v.Len(), v.Len())
		for i := range v.Len() {
			clone.Index(i).Set(cloneType(v.Index(i)))
		}
		return clone
	}
	return v
}
