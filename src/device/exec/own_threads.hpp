#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

namespace nogpu::device {

// Starts a detached thread that takes none of the program's signals: their handlers must not run on a fiber's
// small stack. `name` starts with "nogpu-", which tells the stall report that it is not a host thread.
template <typename Body>
void startOwnThread(const char* name, Body body) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  }).detach();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace nogpu::device
