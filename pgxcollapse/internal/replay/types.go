package replay

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"
)

// types is what a connection had registered for some OIDs at one moment. It never changes: a hook may register other
// types before the connection's next query.
type types struct {
	byOID    map[uint32]*pgtype.Type // nil for an OID that has none
	wrappers []pgtype.TryWrapScanPlanFunc
	original *pgtype.TryWrapScanPlanFunc // the first of the connection's own, to tell when those are replaced

	// A Map and its enum codecs fill caches without a lock, so each reader takes a map with codecs of its own.
	idle sync.Pool
}

// withWrappers returns t, or an empty set of types if t is nil or the scan wrappers of m have changed.
func (t *types) withWrappers(m *pgtype.Map) *types {
	var first *pgtype.TryWrapScanPlanFunc
	if len(m.TryWrapScanPlanFuncs) > 0 {
		first = &m.TryWrapScanPlanFuncs[0]
	}
	if t != nil && t.original == first && len(t.wrappers) == len(m.TryWrapScanPlanFuncs) {
		return t
	}
	return &types{byOID: map[uint32]*pgtype.Type{}, wrappers: slices.Clip(slices.Clone(m.TryWrapScanPlanFuncs)), original: first}
}

func (t *types) with(oid uint32, typ *pgtype.Type) *types {
	next := &types{byOID: maps.Clone(t.byOID), wrappers: t.wrappers, original: t.original}
	next.byOID[oid] = typ
	return next
}

// take returns a map for one reader, who may put it into t.idle afterwards.
func (t *types) take() *pgtype.Map {
	if m, ok := t.idle.Get().(*pgtype.Map); ok {
		return m
	}
	m := pgtype.NewMap()
	m.TryWrapScanPlanFuncs = slices.Clone(t.wrappers)
	for oid, typ := range t.byOID {
		if builtIn, _ := m.TypeForOID(oid); typ != nil && typ != builtIn {
			m.RegisterType(cloneType(typ))
		}
	}
	return m
}

// everyPart reports whether ok is true of the types of a codec's elements or fields.
func everyPart(codec pgtype.Codec, ok func(*pgtype.Type) bool) bool {
	switch c := codec.(type) {
	case *pgtype.ArrayCodec:
		return ok(c.ElementType)
	case *pgtype.RangeCodec:
		return ok(c.ElementType)
	case *pgtype.MultirangeCodec:
		return ok(c.ElementType)
	case *pgtype.TextFormatOnlyCodec:
		return everyPart(c.Codec, ok)
	case *pgtype.CompositeCodec:
		return !slices.ContainsFunc(c.Fields, func(f pgtype.CompositeCodecField) bool { return !ok(f.Type) })
	}
	return true
}

var pgtypePath = reflect.TypeFor[pgtype.Type]().PkgPath()

// shareable reports whether clones of a codec can be used at once. One from another package must have no state.
func shareable(codec pgtype.Codec) bool {
	if c, ok := codec.(*pgtype.TextFormatOnlyCodec); ok {
		return shareable(c.Codec)
	}
	t := reflect.TypeOf(codec)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Size() == 0 || t.PkgPath() == pgtypePath && everyPart(codec, func(part *pgtype.Type) bool { return shareable(part.Codec) })
}

func cloneType(typ *pgtype.Type) *pgtype.Type {
	clone := *typ
	clone.Codec = cloneCodec(typ.Codec)
	return &clone
}

// cloneCodec replaces each enum's codec, which is the only one of pgx that changes as it scans.
func cloneCodec(codec pgtype.Codec) pgtype.Codec {
	switch c := codec.(type) {
	case *pgtype.EnumCodec:
		return new(pgtype.EnumCodec)
	case *pgtype.ArrayCodec:
		clone := *c
		clone.ElementType = cloneType(c.ElementType)
		return &clone
	case *pgtype.RangeCodec:
		clone := *c
		clone.ElementType = cloneType(c.ElementType)
		return &clone
	case *pgtype.MultirangeCodec:
		clone := *c
		clone.ElementType = cloneType(c.ElementType)
		return &clone
	case *pgtype.TextFormatOnlyCodec:
		return &pgtype.TextFormatOnlyCodec{Codec: cloneCodec(c.Codec)}
	case *pgtype.CompositeCodec:
		clone := *c
		clone.Fields = slices.Clone(c.Fields)
		for i := range clone.Fields {
			clone.Fields[i].Type = cloneType(c.Fields[i].Type)
		}
		return &clone
	}
	return codec
}
