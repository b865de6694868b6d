/* Two takers, and one sealed object.
 *
 * The daemon may be killed between any two of its steps, and a reply may be lost with it. A taker may repeat its
 * request, and may give up at any moment, which leaves the request lying in the socket. The stores that the two
 * fences order pass through store buffers, as on x86. In the end the object is there, or one taker has it.
 *
 * Each -D option below removes one safeguard, and must make an assertion fail.
 */

#define NOBODY 0
#define WON 1
#define LOST 2

bool ended;
byte note, note_buffered; /* the entry's ender ticket */
bool holds[3], withdrawal_buffered[3];
bool asked[3];
byte reply[3];
bool daemon_lives = true, daemon_rests, kill_daemon;
byte winners, finished;

inline drain_note() { atomic { if :: note_buffered -> note = note_buffered; note_buffered = 0 :: else fi } }
inline drain_withdrawal(taker) {
  atomic { if :: withdrawal_buffered[taker] -> holds[taker] = false; withdrawal_buffered[taker] = false :: else fi }
}

active proctype hardware() {
end: do
  :: atomic { note_buffered -> drain_note() }
  :: atomic { withdrawal_buffered[1] -> drain_withdrawal(1) }
  :: atomic { withdrawal_buffered[2] -> drain_withdrawal(2) }
  od
}

inline serve(taker) {
  if
  :: ended ->
#ifdef FORGET_WINNER
     reply[taker] = LOST
#else
     reply[taker] = (note == taker -> WON : LOST)
#endif
  :: else ->
#ifdef CHECK_BEFORE_NOTE
     wanted = holds[taker];
     note = taker;
#else
     note_buffered = taker;
#ifndef NO_DAEMON_FENCE
     drain_note();
#endif
     wanted = holds[taker];
#endif
     drain_note();
     if
     :: wanted -> ended = true; reply[taker] = WON
     :: else -> note = NOBODY
     fi
  fi
}

active proctype daemon() {
  bool wanted;
start:
  {
end: do
    :: daemon_rests = true;
       if
       :: atomic { asked[1] -> asked[1] = false; daemon_rests = false }; serve(1)
       :: atomic { asked[2] -> asked[2] = false; daemon_rests = false }; serve(2)
       fi
    od
  } unless { kill_daemon };
  atomic { kill_daemon = false; daemon_rests = false; drain_note(); daemon_lives = false };
  daemon_lives = true;
  if :: !ended -> note = NOBODY :: else fi;
  goto start
}

proctype taker(byte me) {
  bool won, repeated;
  holds[me] = true;
  asked[me] = true;
  do
  :: reply[me] -> won = reply[me] == WON; break
  :: !repeated && !daemon_lives -> repeated = true; asked[me] = true
  :: /* gives up */
     withdrawal_buffered[me] = true;
#ifndef NO_TAKER_FENCE
     drain_withdrawal(me);
#endif
#ifndef NO_VERDICT
#ifndef NO_WAIT_FOR_COMMIT
     ended || note != me || !daemon_lives;
#endif
     won = ended;
     won = won && note == me;
#endif
     break
  od;
  atomic { winners = winners + won; finished++ }
}

active proctype killer() { kill_daemon = true }

init {
  atomic { run taker(1); run taker(2) };
  atomic { finished == 2 && daemon_rests && !asked[1] && !asked[2] -> assert(winners == ended) }
}
