package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"time"
)

// wrappers has, by location without its password, what to put round the next connector.
var wrappers sync.Map

func init() {
	openPool = func(c driver.Connector) *sql.DB {
		if wrap, ok := wrappers.LoadAndDelete(c.(dialect).String()); ok {
			c = wrap.(func(driver.Connector) driver.Connector)(c)
		}
		return sql.OpenDB(c)
	}
}

// WrapNextConnector changes how the next DB at this location reaches its database.
func WrapNextConnector(location string, wrap func(driver.Connector) driver.Connector) error {
	db, err := Connect(location)
	if err != nil {
		return err
	}
	wrappers.Store(db.String(), wrap)
	return db.Close()
}

// OnWriter runs a query on the connection that writes, and returns its one value.
func (db *DB) OnWriter(ctx context.Context, query string) (value string, err error) {
	err = db.tx.one(ctx, sql.ErrNoRows, query, nil, &value)
	return value, err
}

// DropConnection closes the connection that writes.
func (db *DB) DropConnection() { db.dropConnection() }

// NeverPoll leaves only notifications to wake a waiter.
func (db *DB) NeverPoll() { db.watch.interval = 24 * time.Hour }

// Watched returns the head that waiters have last been shown.
func (db *DB) Watched() Head {
	db.watch.mu.Lock()
	defer db.watch.mu.Unlock()
	return db.watch.head
}

// BeImpatient makes lookups give up soon.
func (db *DB) BeImpatient() { db.dialect = impatient{db.dialect} }

type impatient struct{ dialect }

func (impatient) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 100*time.Millisecond)
}
