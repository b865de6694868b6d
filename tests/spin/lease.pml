/* The lease, retire and restart handshake, for one entry and its memory. ENDED is retired or aborted.
 *
 * The daemon reuses the entry for one object after another, and may be killed between any two of its steps. A
 * reader leases what it finds, may fork, and may be killed. A writer goes on writing whatever the daemon does.
 * The stores that the two fences order pass through store buffers, as on x86.
 *
 * Each -D option below removes one safeguard, and must make an assertion fail.
 */
#define FREE 0
#define DRAFT 1
#define SEALED 2
#define ENDED 3
#define OBJECTS 3
#define TICKET(object) (8 + (object))

#define PARENT 0
#define CHILD 1
#define WRITER 2

byte state = FREE, object = 0; /* the entry's tag, as others see it */
bool retire_buffered;          /* the daemon has stored ENDED, and only it can see that yet */
byte lease_buffered;           /* likewise the reader's lease */
byte table[3];                 /* one slot for each client; a dead client's counts as empty */
byte memory;                   /* whose bytes the slice holds */
byte granted, written;         /* the writer's socket: the reply to its create, and its seal */
bool kill_daemon;

inline drain_retire() { atomic { if :: retire_buffered -> state = ENDED; retire_buffered = false :: else fi } }
inline drain_lease() {
  atomic { if :: lease_buffered -> table[PARENT] = lease_buffered; lease_buffered = 0 :: else fi }
}

active proctype hardware() {
end: do
  :: atomic { retire_buffered -> drain_retire() }
  :: atomic { lease_buffered -> drain_lease() }
  od
}

inline scan(client) {
#ifdef NO_WRITER_LEASE
  leased = leased || table[client] == object
#else
  leased = leased || table[client] == object || table[client] == TICKET(object)
#endif
}

active proctype daemon() {
  bool leased;
recover:
#ifdef FORGET_ENDED
  if :: state == ENDED -> state = FREE :: else fi;
#endif
  {
end: do
    :: state == FREE && table[WRITER] == TICKET(object + 1) ->
       atomic { object++; state = DRAFT };
       granted = object
    :: state == DRAFT && granted != object && table[WRITER] == TICKET(object) -> granted = object /* repeated */
    :: state == DRAFT && !retire_buffered && written == object -> state = SEALED
    :: (state == DRAFT || state == SEALED) && !retire_buffered -> retire_buffered = true
    :: state == ENDED || retire_buffered ->
#ifndef NO_DAEMON_FENCE
       drain_retire();
#endif
       leased = false;
#ifdef CHILD_TABLE_FIRST
       scan(CHILD); scan(PARENT);
#else
       scan(PARENT); scan(CHILD);
#endif
       scan(WRITER);
       if :: !leased -> drain_retire(); state = FREE :: else fi
    od
  } unless { kill_daemon };
  atomic { kill_daemon = false; leased = false; drain_retire() };
  goto recover
}

active proctype writer() {
  byte mine;
end: do
  :: mine < OBJECTS && mine == object ->
     mine++;
     table[WRITER] = TICKET(mine);
end_reply: granted == mine;
     memory = mine;
     assert(object == mine && state != FREE); /* the slice is still this draft's */
     if :: written = mine :: skip /* gives up */ fi;
     table[WRITER] = 0
  od
}

proctype child(byte held) {
  assert(memory == held);
  table[CHILD] = 0
}

active proctype reader() {
  byte found;
  bool forked;
end: do
  :: atomic { state == SEALED -> found = object };
     lease_buffered = found;
#ifndef NO_READER_FENCE
     drain_lease();
#endif
     if
#ifdef NO_RECHECK
     :: true ->
#else
     :: state == SEALED && object == found ->
#endif
        assert(memory == found);
        if :: !forked -> forked = true; drain_lease(); table[CHILD] = found; run child(found) :: skip fi;
        assert(memory == found)
     :: else
     fi;
     atomic { drain_lease(); table[PARENT] = 0; found = 0 } /* a release, or its death */
  od
}

active proctype killer() {
  kill_daemon = true;
  !kill_daemon;
  kill_daemon = true
}
