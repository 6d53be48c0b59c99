package sqlite

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
)

// A Table is an ordinary table, whose rows have keys. As in SQLite, the names of columns
// are case-insensitive.
type Table struct {
	db      *DB
	name    string
	columns []string
	key     string // the column that holds the keys, if one does
}

// readSchema fills db.Tables. It leaves out views, virtual tables and generated columns,
// since reading those would run SQL that the file's author wrote.
func (db *DB) readSchema() error {
	rows, err := db.query(`
		SELECT lower(s.name), lower(c.name),
			c.pk = 1 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(s.name) WHERE origin = 'pk')
		FROM sqlite_schema AS s, pragma_table_xinfo(s.name) AS c
		WHERE s.type = 'table' AND s.rootpage > 0 AND c.hidden = 0`)
	db.Tables = make(map[string]*Table)
	for _, row := range rows {
		name, column := fmt.Sprint(row[0]), fmt.Sprint(row[1])
		if db.Tables[name] == nil {
			db.Tables[name] = &Table{db: db, name: name}
		}
		t := db.Tables[name]
		t.columns = append(t.columns, column)
		if row[2] == int64(1) { // a primary key needs no index only if it is the rowid
			t.key = column
		}
	}
	return err
}

// Has reports whether the table has all the given columns. A nil table has none.
func (t *Table) Has(columns ...string) bool {
	return t != nil && !slices.ContainsFunc(columns, func(c string) bool { return !slices.Contains(t.columns, strings.ToLower(c)) })
}

// IsKey reports whether a column holds the keys of the rows.
func (t *Table) IsKey(column string) bool { return strings.EqualFold(t.key, column) }

// FirstKey returns the lowest key from first to last, if there is any.
func (t *Table) FirstKey(first, last int64) (key int64, found bool, err error) {
	return t.oneKey("ASC", first, last)
}

func (t *Table) oneKey(order string, first, last int64) (key int64, found bool, err error) {
	rows, err := t.db.query(t.selection("")+" "+order+" LIMIT 1", first, last)
	if len(rows) == 0 || err != nil {
		return 0, false, err
	}
	key, found = rows[0][0].(int64)
	return key, found, nil
}

// selection returns a query for the key and the given expressions, of the rows in a range of keys.
func (t *Table) selection(expressions string) string {
	return fmt.Sprintf("SELECT _rowid_%s FROM %s NOT INDEXED WHERE _rowid_ BETWEEN ? AND ? ORDER BY _rowid_", expressions, sqlite3.QuoteIdentifier(t.name))
}

// A Selection is some columns of a table.
type Selection struct {
	table *Table
	sql   string
	// columns has the names of the values, and then those of the arrays. values is the
	// number of the former.
	columns []string
	values  int
	owners  []cache.Owner // of each array's content
}

// Select selects columns. The values are read with each row. The arrays are blobs for
// [Row.Array], of which only the lengths are read with the row. List the arrays in the
// table's order.
func (t *Table) Select(values, arrays []string) *Selection {
	s := &Selection{table: t, columns: slices.Concat(values, arrays), values: len(values)}
	var expressions strings.Builder
	for i, column := range s.columns {
		expression := ", %s"
		if i >= len(values) {
			expression = ", CASE typeof(%[1]s) WHEN 'blob' THEN length(%[1]s) WHEN 'null' THEN NULL ELSE typeof(%[1]s) END"
			s.owners = append(s.owners, cache.NewOwner())
		}
		fmt.Fprintf(&expressions, expression, sqlite3.QuoteIdentifier(column))
	}
	s.sql = t.selection(expressions.String())
	return s
}

// between returns the rows whose keys are from first to last.
func (s *Selection) between(first, last int64) ([]Row, error) {
	found, err := s.table.db.query(s.sql, first, last)
	if err != nil {
		return nil, err
	}
	rows := make([]Row, len(found))
	for i, values := range found {
		key, isInteger := values[0].(int64)
		if !isInteger || key < first || key > last || i > 0 && key <= rows[i-1].Key {
			return nil, fmt.Errorf("%s: is a damaged SQLite database: the keys of its table %s are out of order", s.table.db.File.Name(), s.table.name)
		}
		rows[i] = Row{Key: key, selection: s, cells: values[1:]}
	}
	return rows, nil
}

// At returns the row that has a key, if there is one.
func (s *Selection) At(key int64) (_ *Row, found bool, err error) {
	rows, err := s.between(key, key)
	if len(rows) == 0 {
		return nil, false, err
	}
	return &rows[0], true, nil
}

// Get returns the row that has a key, which must be there.
func (s *Selection) Get(key int64) (*Row, error) {
	row, found, err := s.At(key)
	if !found && err == nil {
		err = fmt.Errorf("the table %s has no row %d", s.table.name, key)
	}
	return row, err
}

// Each visits all rows in the order of their keys, until a visit fails. Each large row
// takes a read of its own, so it reads several ranges of keys in parallel.
func (s *Selection) Each(visit func(*Row) error) error {
	const keysAtOnce = 256
	end, _, err := s.table.oneKey("DESC", math.MinInt64, math.MaxInt64)
	if err != nil {
		return err
	}
	var bar *progress.Bar
	defer func() { bar.Finish() }()
	for next := int64(math.MinInt64); ; next++ {
		first, found, err := s.table.FirstKey(next, end) // skips any gap in the keys
		if !found {
			return err
		}
		if bar == nil {
			bar = progress.New("listing", "rows", end-first+1) // too many if the keys have gaps
		}
		workers := max(parallel.Cores, 8) // even a fast disk answers several reads sooner than one by one
		if s.table.db.cache.Work.IsSlow() {
			workers = maxConnections
		}
		// The differences of keys are unsigned, since they may not fit an int64.
		span := min(uint64(end-first), maxConnections*keysAtOnce-1)
		step := span/maxConnections + 1
		parts := make([][]Row, span/step+1)
		err = parallel.For(len(parts), workers, func(i int) (err error) {
			from := uint64(i) * step
			parts[i], err = s.between(first+int64(from), first+int64(min(from+step-1, span)))
			bar.Add(int64(len(parts[i])))
			return err
		})
		for _, rows := range parts {
			for i := 0; i < len(rows) && err == nil; i++ {
				err = visit(&rows[i])
			}
		}
		next = first + int64(span)
		if next == end || err != nil {
			return err
		}
	}
}
