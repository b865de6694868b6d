/* Takes of one object of another node: two takers that share a node, and one on a third.
 *
 * A take may fail between any two of its steps, and a commit that it has sent may still arrive later. The gateways
 * confirm receipts at any time. No two takers get the object, and it ends only once one has. Until then the takes
 * of some node find it.
 *
 * Each -D option below removes one safeguard, and must make an assertion fail.
 */

#define NOBODY 2
#define node_of(taker) ((taker) / 2)

byte claimant = NOBODY;
bool ended;
bool receipt[2], late_commit[2];
bool draft[3];
byte delivered;

inline claim(node) {
#ifdef CLAIM_FOR_ANY_NODE
  won = !ended;
#else
  won = !ended && (claimant == NOBODY || claimant == node);
#endif
  if :: won -> claimant = node :: else fi
}

proctype taker(byte me) {
  bool won;
start:
  atomic { draft[me] = false; won = false };
end:
  !ended && (claimant == NOBODY || claimant == node_of(me)); /* found */
#ifndef DRAFT_AFTER_VERDICT
#ifdef IGNORE_RECEIPT
  draft[me] = true;
#else
  if :: atomic { !receipt[node_of(me)] -> draft[me] = true } :: goto start fi;
#endif
#endif
  if :: atomic { claim(node_of(me)) } :: late_commit[node_of(me)] = true fi;
  if :: won :: goto start fi;
#ifdef DRAFT_AFTER_VERDICT
  if :: atomic { !receipt[node_of(me)] -> draft[me] = true } :: goto start fi;
#endif
  if
  :: atomic {
       draft[me] && !receipt[node_of(me)] ->
#ifndef KEEP_RIVALS
       if :: me < 2 -> draft[1 - me] = false :: else fi;
#endif
       receipt[node_of(me)] = true; delivered++; assert(delivered == 1)
     }
  :: skip
  fi;
  goto start
}

proctype gateway(byte node) {
  bool won;
end: do
  :: atomic { late_commit[node] -> late_commit[node] = false; claim(node); won = false }
#ifdef CONFIRM_WITHOUT_RECEIPT
  :: claimant == node ->
#else
  :: receipt[node] ->
#endif
#ifdef REMOVE_BEFORE_CONFIRMING
     receipt[node] = false;
#endif
     atomic { ended = ended || claimant == node; assert(!ended || delivered == 1) };
     if :: receipt[node] = false :: skip /* the answer is lost */ fi
  od
}

init { atomic { run taker(0); run taker(1); run taker(2); run gateway(0); run gateway(1) } }
