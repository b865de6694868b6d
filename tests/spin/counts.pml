/* Deciding from an entry's lease count, with no scan of the tables. lease.pml has the fences.
 *
 * One object, which a reader and its writer hold. Each may fork, and the reader may be killed between any two
 * of its steps. The daemon must not free what anybody holds, and must not be left with a count that blocks it.
 *
 * Each -D option below removes one safeguard, and must make an assertion fail.
 */

#define UNKNOWN 9
#define READER 0
#define READERS_CHILD 1
#define WRITERS_CHILD 2

bool ended, freed;
byte count;
bool slot[3];       /* whether that client's table has the id */
bool ticket = true;  /* whether the writer's table has its ticket */
bool kill_reader, reader_is_dead, reader_dropped;
byte running = 2;

inline change(by) { atomic { if :: count != UNKNOWN -> count = count + by :: else fi } }

inline hold(client) {
#ifdef COUNT_BEFORE_SLOT
  change(1); slot[client] = true
#else
  slot[client] = true; change(1)
#endif
}

inline release(client) {
#ifdef SLOT_BEFORE_UNCOUNT
  slot[client] = false; change(-1)
#else
  change(-1); slot[client] = false
#endif
}

proctype child(byte me) {
#ifdef CHILD_COUNTS_ITSELF
  change(1);
#endif
  assert(!freed);
  release(me);
  running--
}

inline fork(client) {
#ifdef CHILD_COUNTS_ITSELF
  atomic { slot[client] = true; running++; run child(client) }
#else
  atomic { hold(client); running++; run child(client) } /* a death in here leaves a dead table, like its own */
#endif
}

active proctype reader() {
  {
    hold(READER);
    if
    :: !ended -> if :: fork(READERS_CHILD) :: skip fi; assert(!freed)
    :: else
    fi;
    release(READER)
  } unless { kill_reader };
  atomic { reader_is_dead = true; running-- }
}

active proctype writer() {
  if :: fork(WRITERS_CHILD) :: skip fi;
  assert(!freed);
  atomic { ticket = false; running-- }
}

active proctype killer() { kill_reader = true }

active proctype daemon() {
  bool leased;
  ended = true;
end: do
  :: reader_is_dead && !reader_dropped ->
#ifndef TRUST_THE_DEAD
     if :: slot[READER] -> count = UNKNOWN :: else fi;
#endif
     atomic { slot[READER] = false; reader_dropped = true }
  :: !freed ->
#ifdef COUNT_BEFORE_TICKET
     leased = count != 0; leased = leased || ticket;
#else
     leased = ticket; leased = leased || count != 0;
#endif
     freed = !leased
  :: atomic { running == 0 && reader_dropped -> assert(count == 0 || count == UNKNOWN) }; break
  od
}
