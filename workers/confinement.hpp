// Decoders read strangers' files, so a worker gives up all that it does not need before its first job.
#pragma once

namespace shmt {

// From now on this process can compute, start threads, use the descriptors that its jobs bring, and answer.
// It cannot open a file, connect, execute, fork or signal another process. Throws Unavailable.
void confine();

}  // namespace shmt
