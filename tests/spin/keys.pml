/* Three writers of one key, and a reader who waits for it.
 *
 * A writer may or may not ask to replace, and may make a stream. It reserves, and then publishes or gives up. Anybody
 * may remove an entry. The daemon handles one request at a time, and the other models have its deaths. Every move must
 * be a row of daemon/registry/transitions.hpp, from which the test writes transitions.h.
 *
 * Each -D option below removes one safeguard, and must make an assertion fail.
 */
#include "transitions.h"

#define WRITERS 3
#define NOBODY WRITERS
#define IS_PUBLISHED(w) (state[w] == Open || state[w] == Sealed)
#define IS_LIVE(w) (state[w] == Draft || IS_PUBLISHED(w))
#define LIVE (IS_LIVE(0) + IS_LIVE(1) + IS_LIVE(2))
#define PUBLISHED (IS_PUBLISHED(0) + IS_PUBLISHED(1) + IS_PUBLISHED(2))
#define HOLDER (IS_PUBLISHED(0) -> 0 : (IS_PUBLISHED(1) -> 1 : (IS_PUBLISHED(2) -> 2 : NOBODY)))

byte state[WRITERS] = Free;
bool reader_is_aborted;

inline move(w, to) { assert(IS_TRANSITION(state[w], to)); state[w] = to }

inline retire(w) {
  if
  :: state[w] == Sealed -> move(w, Retired)
  :: else ->
     move(w, Aborted);
#ifdef ANY_ABORT_TELLS_THE_READER
     reader_is_aborted = true;
#endif
#ifndef NO_ABORT_TELLS_THE_READER
     reader_is_aborted = reader_is_aborted || LIVE == 0;
#endif
     assert(reader_is_aborted == (LIVE == 0)); /* it waits for as long as there is a writer, and no longer */
     reader_is_aborted = false
  fi
}

active [WRITERS] proctype writer() {
  bool may_replace, is_stream;
  byte replaced;
end: do
  :: atomic { state[_pid] == Free ->
       if :: may_replace = true :: may_replace = false fi;
       if :: is_stream = true :: is_stream = false fi;
       if :: may_replace || LIVE == 0 -> move(_pid, Draft) :: else fi }
  :: atomic { state[_pid] == Draft ->
       replaced = HOLDER;
       if
#ifndef RULE_ONLY_AT_THE_RESERVE
       :: replaced != NOBODY && !may_replace -> retire(_pid)
#endif
       :: replaced == NOBODY -> move(_pid, (is_stream -> Open : Sealed))
       :: else ->
          assert(may_replace);
          move(_pid, (is_stream -> Open : Sealed));
#ifndef KEEP_THE_REPLACED
          retire(replaced)
#endif
       fi;
       assert(PUBLISHED == 1);
       replaced = 0 }
  :: atomic { state[_pid] == Open -> move(_pid, Sealed) }
  :: atomic { IS_LIVE(_pid) -> retire(_pid) }
  :: atomic { state[_pid] == Retired || state[_pid] == Aborted -> move(_pid, Free) }
  od
}
