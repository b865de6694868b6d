/* One message's word, from its put to its end, with a producer and two consumers.
 *
 * The producer and one consumer may be killed between any two of their steps, and either consumer repairs. Every
 * step is a sequentially consistent compare-and-swap, so there are no store buffers. The message goes to one
 * consumer at a time, its memory is not freed under a reader, and in the end it is acknowledged or counted as
 * dropped, once.
 *
 * Each -D option below removes one safeguard, and must make an assertion fail.
 */

#define FREE 0
#define WRITING 1
#define READY 2
#define CLAIMED 3
#define ACKED 4
#define DROPPING 5
#define LINGERING 6
#define PAUSED 7
#define PRODUCER 1
#define MORTAL 2
#define SURVIVOR 3
#define MAX_DELIVERIES 3

#define WORD(state, who, deliveries) ((state) * 16 + (who) * 4 + (deliveries))
#define STATE(word) ((word) / 16)
#define WHO(word) ((word) / 4 % 4)
#define DELIVERIES(word) ((word) % 4)

byte word;
byte in_ring, popped; /* places that name the message, some of which may be stale */
bool claims[4], reads[4], dead[4], kill[4];
bool put_returned, producer_done, mortal_done;
byte acknowledged, dropped;
bool drop_is_named; /* the count names this message as its last */

inline step(state, who) {
  atomic { if :: word == seen -> word = WORD(state, who, DELIVERIES(seen)); seen = word; won = true :: else -> won = false fi }
}

inline offer() {
#ifdef NOBODY_ANSWERS_FOR_THE_RING
  step(READY, 0);
  if :: won -> in_ring++ :: else fi
#else
  step(READY, me);
  if :: won -> in_ring++; step(READY, 0) :: else fi
#endif
}

inline count_drop() {
#ifdef COUNT_WITHOUT_NAME
  if :: word == seen -> dropped++ :: else fi;
#else
  atomic { if :: !drop_is_named && word == seen -> dropped++; drop_is_named = true :: else fi };
#endif
  step(LINGERING, 0)
}

inline give_back() {
  if
  :: DELIVERIES(seen) == 1 -> offer()
  :: DELIVERIES(seen) == 2 -> step(PAUSED, 0)
  :: else -> step(DROPPING, me); if :: won -> count_drop() :: else fi
  fi
}

inline consume() {
  seen = word;
  if
  :: STATE(seen) == READY ->
     atomic {
       won = word == seen;
       if :: won -> word = WORD(CLAIMED, me, DELIVERIES(seen) + 1); seen = word; claims[me] = true; reads[me] = true :: else fi;
       assert(!(claims[MORTAL] && claims[SURVIVOR]))
     }
  :: else -> won = false
  fi;
  /* A place is passed over only by one who has seen that it is not ready. */
  atomic { if :: position == popped && (won || STATE(seen) != READY) -> in_ring--; popped++ :: else fi };
  if
  :: won ->
     if
     :: atomic { step(ACKED, me); acknowledged++; claims[me] = false };
        reads[me] = false;
#ifdef FREE_AFTER_REDELIVERY
        step(FREE, 0)
#else
        if :: DELIVERIES(seen) == 1 -> step(FREE, 0) :: else -> step(LINGERING, 0) fi
#endif
     :: claims[me] = false; give_back() /* and it keeps its views for a while */
     fi
  :: else
  fi
}

#ifdef REPAIR_THE_LIVING
#define IS_GONE(who) ((who) != 0 && (who) != me)
#else
#define IS_GONE(who) dead[who]
#endif
#define NEEDS_REPAIR (IS_GONE(WHO(word)) || STATE(word) == PAUSED || STATE(word) == LINGERING && !reads[MORTAL] && !reads[SURVIVOR])

inline repair() {
  if
  :: STATE(seen) == WRITING || STATE(seen) == LINGERING -> step(FREE, 0)
  :: STATE(seen) == READY || STATE(seen) == PAUSED -> offer()
  :: STATE(seen) == CLAIMED -> give_back()
  :: STATE(seen) == ACKED -> step(LINGERING, 0)
  :: STATE(seen) == DROPPING -> count_drop()
  fi
}

active proctype producer() {
  byte me = PRODUCER, seen;
  bool won;
  { step(WRITING, me); offer(); put_returned = true } unless { kill[me] };
  atomic { dead[me] = true; producer_done = true }
}

proctype consumer(byte me) {
  byte seen, position;
  bool won;
  {
    do
    :: atomic { in_ring > 0 -> position = popped }; consume()
    :: atomic { NEEDS_REPAIR -> seen = word }; repair()
    :: atomic { reads[me] -> assert(STATE(word) != FREE); reads[me] = false }
    :: atomic { me == SURVIVOR && producer_done && mortal_done && in_ring == 0 && !NEEDS_REPAIR && !reads[me] ->
         assert(STATE(word) == FREE && acknowledged + dropped <= 1 && acknowledged + dropped >= put_returned) };
       break
    od
  } unless { kill[me] };
  atomic { dead[me] = true; claims[me] = false; reads[me] = false; mortal_done = true }
}

init {
  atomic { run consumer(MORTAL); run consumer(SURVIVOR) };
  if :: kill[PRODUCER] = true; kill[MORTAL] = true :: kill[MORTAL] = true; kill[PRODUCER] = true fi
}
