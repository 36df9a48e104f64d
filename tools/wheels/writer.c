/* LMDB, unchanged, behind the calls that attnindex/store/lmdb/bundled.py makes. Each returns LMDB's code.

   attnindex admits one writer at a time by a lock of its own, so LMDB runs with MDB_NOLOCK: it makes no lock
   file, mutex or semaphore. It would then know of no reader, so each session lends it a private table of
   readers, whose one entry is the oldest commit that is being read. */

#ifdef _WIN32
#include <windows.h>
#include <stdio.h>
#include <string.h>
#define SSIZE_MAX __LONG_LONG_MAX__
#define strdup _strdup
#define EXPORTED /* A .def file names the exports. */
#else
#include "system.h"
#define MDB_FDATASYNC_WORKS /* Every kernel since 3.6 has it right. */
#define MDB_USE_ROBUST 0
#define EXPORTED __attribute__((visibility("default")))
#endif

/* The library prints nothing, and Python supplies the text of system errors. */
#define sprintf(...) 0
#define fprintf(...) 0
#define strerror(code) ""

#include "mdb.c"
#include "midl.c"

enum { MAX_TABLES = 32 };

typedef struct {
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_txninfo readers;
} Session;

/* Undo what was not committed, and free the session. It may be called again. */
EXPORTED void attn_lmdb_close(Session **place) {
    Session *session = *place;
    if (!session) return;
    *place = NULL;
    mdb_txn_abort(session->transaction);
    if (session->environment) session->environment->me_txns = NULL; /* LMDB would unmap it. */
    mdb_env_close(session->environment);
    free(session);
}

/* Open a file, and begin to write. The pages of the commit `oldest` and of later ones are left alone. */
EXPORTED int attn_lmdb_open(Session **place, const char *path, size_t map_size, int durable, size_t oldest) {
    Session *session = *place = calloc(1, sizeof(Session));
    if (!session) return ENOMEM;
    unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | (durable ? 0 : MDB_NOSYNC);
    int code = mdb_env_create(&session->environment);
    if (!code) code = mdb_env_set_maxdbs(session->environment, MAX_TABLES);
    if (!code) code = mdb_env_set_mapsize(session->environment, map_size);
    if (!code) code = mdb_env_open(session->environment, path, flags, 0600);
    if (!code) code = mdb_txn_begin(session->environment, NULL, 0, &session->transaction);
    if (code) {
        attn_lmdb_close(place);
        return code;
    }
    session->readers.mti_numreaders = 1;
    session->readers.mti_readers[0].mr_pid = 1;
    session->readers.mti_readers[0].mr_txnid = oldest;
    session->environment->me_txns = &session->readers; /* If this were set earlier, mdb_txn_begin would take its mutex. */
    return 0;
}

EXPORTED int attn_lmdb_commit(Session *session) {
    if (!session) return EINVAL;
    MDB_txn *transaction = session->transaction;
    session->transaction = NULL; /* It ends even if it fails. */
    return mdb_txn_commit(transaction);
}

static int open_table(Session *session, const char *name, MDB_dbi *table) {
    return session && session->transaction ? mdb_dbi_open(session->transaction, name, MDB_CREATE, table) : EINVAL;
}

EXPORTED int attn_lmdb_get(Session *session, const char *name, void *key, size_t key_size, MDB_val *value) {
    MDB_dbi table;
    int code = open_table(session, name, &table);
    return code ? code : mdb_get(session->transaction, table, &(MDB_val){key_size, key}, value);
}

EXPORTED int attn_lmdb_put(Session *session, const char *name, void *key, size_t key_size, void *value,
                           size_t size, int last) {
    MDB_dbi table;
    int code = open_table(session, name, &table);
    MDB_val pair[] = {{key_size, key}, {size, value}};
    return code ? code : mdb_put(session->transaction, table, pair, pair + 1, last ? MDB_APPEND : 0);
}

EXPORTED int attn_lmdb_delete(Session *session, const char *name, void *key, size_t key_size) {
    MDB_dbi table;
    int code = open_table(session, name, &table);
    return code ? code : mdb_del(session->transaction, table, &(MDB_val){key_size, key}, NULL);
}

/* Find the first key that is at least `key`, or else the last one `before` it. */
EXPORTED int attn_lmdb_seek(Session *session, const char *name, void *key, size_t key_size, int before,
                            MDB_val *found) {
    MDB_dbi table;
    MDB_cursor *cursor;
    int code = open_table(session, name, &table);
    if (code || (code = mdb_cursor_open(session->transaction, table, &cursor))) return code;
    *found = (MDB_val){key_size, key};
    code = mdb_cursor_get(cursor, found, NULL, key_size ? MDB_SET_RANGE : MDB_FIRST);
    if (before && (!code || code == MDB_NOTFOUND))
        code = mdb_cursor_get(cursor, found, NULL, code ? MDB_LAST : MDB_PREV);
    mdb_cursor_close(cursor);
    return code;
}

EXPORTED int attn_lmdb_size(Session *session, const char *name, size_t *size) {
    MDB_dbi table;
    MDB_stat status;
    int code = open_table(session, name, &table);
    if (!code && !(code = mdb_stat(session->transaction, table, &status))) *size = status.ms_entries;
    return code;
}

/* The text of one of LMDB's own codes, which are negative. */
EXPORTED const char *attn_lmdb_reason(int code) {
    return code >= MDB_KEYEXIST && code <= MDB_LAST_ERRCODE ? mdb_errstr[code - MDB_KEYEXIST] : "LMDB failed";
}
