// Package sqlite reads the tables of an SQLite database from any storage. It uses
// SQLite's own code, translated to Go. This package gives that the pages of a
// [source.File], and keeps a pool of connections so that reads can run in parallel.
//
// A row is found by its key, which SQLite calls the rowid. Nothing needs closing, and
// everything is safe for concurrent use.
package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

const (
	// maxConnections bounds the concurrent reads of one database, and so its requests to
	// a slow source.
	maxConnections = 32
	// maxMemory bounds the memory of a connection, which usually takes under 1 MiB. Only
	// the schema and the values that are read whole have to fit.
	maxMemory = 8 << 20
	// maxValue is the most bytes of a value that is read whole, rather than as an array.
	maxValue = 1 << 20
)

// A DB is one version of a database.
type DB struct {
	File *source.File
	// Tables has the ordinary tables, by their names in lower case. It has no views or
	// virtual tables.
	Tables map[string]*Table

	cache *cache.Cache
	owner cache.Owner // of its pages
	turns chan struct{}
	idle  *parallel.Stack[*connection] // gives nil when it is empty
}

// Open opens a database and reads its schema. For a file of another format, the error
// matches [ErrNotSQLite].
func Open(at source.Path) (*DB, error) {
	file, err := at.Open()
	if errors.Is(err, source.ErrNotRegular) {
		return nil, fmt.Errorf("%s %w", at, ErrNotSQLite)
	}
	if err != nil {
		return nil, err
	}
	if err := checkHeader(file); err != nil {
		return nil, err
	}
	if err := checkJournals(at); err != nil {
		return nil, err
	}
	db := &DB{File: file, cache: at.Cache(), owner: cache.NewOwner(), turns: make(chan struct{}, maxConnections)}
	db.idle = &parallel.Stack[*connection]{New: func() *connection { return nil }, Limit: maxConnections}
	// The memory of a connection lies outside the Go heap, so it must be closed explicitly.
	runtime.AddCleanup(db, func(idle *parallel.Stack[*connection]) {
		for c := idle.Get(); c != nil; c = idle.Get() {
			c.close()
		}
	}, db.idle)
	return db, db.readSchema()
}

// A connection is for one goroutine at a time.
type connection struct {
	*sqlite3.Conn
	pages      *pages
	statements map[string]*sqlite3.Stmt // prepared, by their SQL
}

func (db *DB) connect() (*connection, error) {
	p := &pages{file: db.File, cache: db.cache, owner: db.owner}
	name := fmt.Sprintf("%p", p)
	opening.Store(name, p)
	defer opening.Delete(name)
	conn, err := sqlite3.OpenContext(sqlite3.WithMaxMemory(context.Background(), maxMemory), "file:"+name+"?mode=ro&vfs="+vfsName)
	if err != nil {
		return nil, db.explain(p, err)
	}
	c := &connection{conn, p, make(map[string]*sqlite3.Stmt)}
	c.Limit(sqlite3.LIMIT_LENGTH, maxValue)
	if err := c.Exec("PRAGMA cache_size = -128; PRAGMA cell_size_check = ON; PRAGMA trusted_schema = OFF"); err != nil {
		c.close()
		return nil, db.explain(p, err)
	}
	return c, nil
}

func (c *connection) close() {
	for _, statement := range c.statements {
		_ = statement.Close() // it only repeats the statement's last error
	}
	_ = c.Close() // nothing was written
}

// explain turns an error of SQLite into one for the user. If a read of the source caused
// it, explain returns that read's error.
func (db *DB) explain(p *pages, err error) error {
	switch {
	case p.failure != nil:
		return p.failure
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB):
		p.forget()
		return fmt.Errorf("%s: is a damaged SQLite database (%w)", db.File.Name(), err)
	case strings.Contains(err.Error(), "no such column: _rowid_"):
		return fmt.Errorf("%s: a table WITHOUT ROWID is an %w", db.File.Name(), errors.ErrUnsupported)
	case errors.Is(err, sqlite3.TOOBIG):
		return fmt.Errorf("%s: has a value that is %w of %d bytes", db.File.Name(), source.ErrTooLarge, maxValue)
	}
	return fmt.Errorf("%s: %w", db.File.Name(), err)
}

// use calls work with a connection from the pool. After a failure it closes the
// connection, so that no bad page stays in its cache.
func (db *DB) use(work func(*connection) error) (err error) {
	db.turns <- struct{}{}
	c := db.idle.Get()
	defer func() {
		// The library panics when a connection can get no more memory.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: SQLite is %w (%v)", db.File.Name(), cache.ErrNoMemory, cause)
		}
		if err == nil {
			db.idle.Put(c)
		} else if c != nil {
			c.close()
		}
		<-db.turns
	}()
	if c == nil {
		if c, err = db.connect(); err != nil {
			return err
		}
	}
	if err := work(c); err != nil {
		return db.explain(c.pages, err)
	}
	return nil
}

// query returns the rows of a result. The values are int64, float64, string, []byte or nil.
func (db *DB) query(sql string, args ...int64) (rows [][]any, err error) {
	err = db.use(func(c *connection) (err error) {
		statement := c.statements[sql]
		if statement == nil {
			if statement, _, err = c.Prepare(sql); err != nil {
				return err
			}
			c.statements[sql] = statement
		}
		for i, arg := range args {
			if err := statement.BindInt64(i+1, arg); err != nil {
				return err
			}
		}
		for statement.Step() {
			values := make([]any, statement.ColumnCount())
			if err := statement.Columns(values...); err != nil {
				return err
			}
			rows = append(rows, values)
		}
		return cmp.Or(statement.Err(), statement.Reset())
	})
	return rows, err
}
