#include "mps/client.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <thread>

#include "device/exec/own_threads.hpp"
#include "device/exec/pacer.hpp"
#include "device/exec/scheduler.hpp"
#include "device/exec/sm_places.hpp"
#include "machine/cgroups.hpp"
#include "mps/values.hpp"
#include "support/log.hpp"

namespace nogpu::mps {
namespace {

using namespace std::chrono_literals;
using Clock = abi::SchedulingPolicy::Clock;

constexpr auto kLongestBackOff = 256ms;
constexpr auto kMostEvictionTime = 10s;
// A client on its own lets the server's figure stay this far above its use, to spare loops of malloc and
// free.
constexpr std::uint64_t kMostOverstatedBytes = 256 << 20;
constexpr timespec kAcknowledgePoll{0, 100'000};

Error lostDaemon() { return {CUDA_ERROR_MPS_RPC_FAILURE, "the connection to the MPS daemon was lost"}; }

Error errorIn(const Message& message) {
  return {static_cast<CUresult>(message.number<int>(1)), message.text(2)};
}

machine::SmSet smsIn(const Message& message, std::size_t index) {
  const machine::SmSet sms(message.text(index));
  if (sms.none()) throw lostDaemon();
  return sms;
}

Message greeting() {
  Message message = Message::of(kWireVersion, "attach", fmt::format("gpu={}", machine::settings().gpu->id),
                                "cgroup=" + machine::ownCgroup());
  for (const char* name :
       {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_MAX_CONNECTIONS", kPercentageVariable, kPerContextVariable,
        "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "CUDA_MPS_CLIENT_PRIORITY", "CUDA_MPS_SM_PARTITION"}) {
    if (const char* value = std::getenv(name)) message.words.push_back(fmt::format("{}={}", name, value));
  }
  return message;
}

}  // namespace

// What the server allows on one device. While no other client shares that GPU, the server hears nothing of
// the work, and so a launch costs no message.
class Client::Seat final : public abi::SchedulingPolicy {
 public:
  Seat(Client& client, int index, const OfferedDevice& offer)
      : SchedulingPolicy(static_cast<int>(offer.sms.count()), static_cast<int>(offer.sms.count())),
        client_(client),
        index_(index),
        domains_(offer.domains),
        places_(&device::placesOf(offer.sms, domains_)) {}

  const abi::SmPlaces& places() const override { return *places_; }
  bool isLimited() const override {
    return sliceEnd_.load() != Clock::time_point::max() || pacer_.isLimited();
  }
  Clock::time_point nextTurn(Clock::time_point now) const override {
    const Clock::time_point turn = std::max(now, pacer_.readyAt());
    return turn < sliceEnd_.load() ? turn : Clock::time_point::max();
  }
  void charge(Clock::time_point start, Clock::duration cpuTime) override { pacer_.charge(start, cpuTime); }

  void countJobs(int change) override {
    ++(change > 0 ? jobsStarted_ : jobsEnded_);
    if (!isShared_) return;
    if (change > 0) {
      reportDemand();
    } else if (!hasJobs()) {
      // The next launch is often close behind, so it keeps its slice for a moment.
      const itimerspec once{.it_value = {0, idleNanoseconds_}};
      timerfd_settime(idleTimer_.get(), 0, &once, nullptr);
    }
  }

  void noteFault(CUresult code) override {
    client_.send(Message::of("fault", index_, static_cast<int>(code)));
  }

  void grant(const machine::SmSet& sms, double pace, bool isShared) {
    places_ = &device::placesOf(sms, domains_);
    pacer_.setFraction(pace);
    if (isShared_.exchange(isShared) == isShared || !isShared) return;
    reportDemand(true);
    const std::scoped_lock lock(reportMutex_);
    if (use_ != saidUse_) sendUse();
  }

  void grantTime(std::chrono::microseconds time) {
    sliceEnd_ = time.count() < 0 ? Clock::time_point::max() : Clock::now() + time;
  }

  // So that aborted work can end.
  void liftLimits() {
    sliceEnd_ = Clock::time_point::max();
    pacer_.setFraction(1);
  }

  void reportDemand(bool evenIfKnown = false) {
    const std::scoped_lock lock(reportMutex_);
    const bool isBusy = hasJobs();
    if (std::exchange(saidBusy_, isBusy) != isBusy || evenIfKnown)
      client_.send(Message::of("busy", index_, isBusy ? 1 : 0));
  }

  void reportUse(std::uint64_t bytes, bool isOverSoftLimit) {
    const std::scoped_lock lock(reportMutex_);
    use_ = {bytes, isOverSoftLimit};
    const bool isNearEnough = isOverSoftLimit == saidUse_.isOverSoftLimit && bytes <= saidUse_.bytes &&
                              saidUse_.bytes - bytes <= kMostOverstatedBytes;
    if (isShared_ || !isNearEnough) sendUse();
  }

  void setIdleTime(std::chrono::microseconds time) {
    idleNanoseconds_ = std::chrono::nanoseconds(time).count();
  }
  int idleTimer() const { return idleTimer_.get(); }
  bool isShared() const { return isShared_; }

 private:
  struct Use {
    std::uint64_t bytes = 0;
    bool isOverSoftLimit = false;
    bool operator==(const Use&) const = default;
  };

  bool hasJobs() const {
    const std::uint64_t ended = jobsEnded_;
    return jobsStarted_ != ended;
  }

  void sendUse() {
    saidUse_ = use_;
    client_.send(Message::of("use", index_, use_.bytes, use_.isOverSoftLimit ? 1 : 0));
  }

  Client& client_;
  const int index_;
  const std::vector<machine::LocalityDomain> domains_;
  const Descriptor idleTimer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  long idleNanoseconds_ = 0;
  std::atomic<const abi::SmPlaces*> places_;
  std::atomic<Clock::time_point> sliceEnd_;
  device::Pacer pacer_;
  std::atomic<bool> isShared_ = false;
  std::mutex reportMutex_;
  bool saidBusy_ = false;
  Use use_;
  Use saidUse_;
  // Apart, because one core mostly starts jobs and another ends them.
  alignas(64) std::atomic<std::uint64_t> jobsStarted_ = 0;
  alignas(64) std::atomic<std::uint64_t> jobsEnded_ = 0;
};

Client* Client::attach() {
  auto channel = connectToDaemon();
  if (!channel) return nullptr;
  std::unique_ptr<Client> client(new Client(std::move(*channel)));
  client->send(greeting());
  while (const auto message = client->channel_.receive()) {
    if (message->text(0) == "refuse" || message->text(0) == "terminate") throw errorIn(*message);
    if (message->text(0) != "welcome") {
      client->handle(*message);
      continue;
    }
    for (const auto& seat : client->seats_)
      seat->setIdleTime(std::chrono::microseconds(message->number<int>(1)));
    return client.release();
  }
  fail(CUDA_ERROR_MPS_CONNECTION_FAILED, "the MPS daemon ended while this process was connecting");
}

void Client::follow(std::function<void(const Error&)> onEnd) {
  onEnd_ = std::move(onEnd);
  // A child that kept the socket open would hide this process's end from the server.
  static int socket = channel_.descriptor();
  pthread_atfork(nullptr, nullptr, [] { close(std::exchange(socket, -1)); });
  device::startOwnThread("nogpu-mps", [this] {
    try {
      listen();
    } catch (const std::exception& error) {
      end(Error(CUDA_ERROR_MPS_RPC_FAILURE, error.what()));
    }
    shutdown(channel_.descriptor(), SHUT_RDWR);
  });
}

// If it fails, the thread that listens finds the same.
void Client::send(const Message& message) {
  const std::scoped_lock lock(sendMutex_);
  channel_.send(message);
}

void Client::listen() {
  std::vector<pollfd> sources{{channel_.descriptor(), POLLIN}};
  for (const auto& seat : seats_) sources.push_back({seat->idleTimer(), POLLIN});
  for (;;) {
    while (const auto message = channel_.next()) handle(*message);
    // Never waited for here, because a worker may be waiting for an answer that this thread must pass on.
    if (awaitedChange_ && device::workersHaveSeen(*awaitedChange_)) {
      if (isTerminated_) return;
      awaitedChange_.reset();
      send(Message::of("ack", epoch_));
    }
    if (ppoll(sources.data(), sources.size(), awaitedChange_ ? &kAcknowledgePoll : nullptr, nullptr) <= 0)
      continue;
    if (sources[0].revents != 0 && !channel_.fill()) throw lostDaemon();
    for (std::size_t i = 0; i < seats_.size(); ++i) {
      std::uint64_t expiries = 0;
      if (sources[i + 1].revents != 0 && read(sources[i + 1].fd, &expiries, sizeof expiries) > 0)
        seats_[i]->reportDemand();
    }
  }
}

void Client::handle(const Message& message) {
  const std::string& kind = message.text(0);
  if (kind == "device") return addDevice(message);
  if (kind == "room") {
    const std::scoped_lock lock(answerMutex_);
    answer_ = message;
    return answered_.notify_all();
  }
  const std::uint64_t earlierEpoch = epoch_;
  if (kind == "grant") {
    epoch_ = message.number<std::uint64_t>(2);
    seats_.at(message.number<int>(1))->grant(smsIn(message, 3), message.number<double>(4), message.flag(5));
  } else if (kind == "slice") {
    seats_.at(message.number<int>(1))->grantTime(std::chrono::microseconds(message.number<std::int64_t>(2)));
  } else {
    isTerminated_ = isTerminated_ || kind != "fault";
    end(errorIn(message));
  }
  if (!onEnd_) return;  // no work has been given yet
  if (endCause_) std::ranges::for_each(seats_, &Seat::liftLimits);
  const std::uint64_t change = device::notePolicyChange();
  if (epoch_ != earlierEpoch || isTerminated_) awaitedChange_ = change;
}

void Client::addDevice(const Message& message) {
  const machine::GpuProfile& gpu = *machine::settings().gpu;
  OfferedDevice offer{.gpu = message.number<int>(1),
                      .sms = smsIn(message, 3),
                      .memoryLimit = message.number<std::uint64_t>(4)};
  if (const int domain = message.number<int>(2); domain >= 0) offer.domain = domain;
  if (offer.gpu < 0 || offer.gpu >= machine::settings().gpuCount) {
    fail(CUDA_ERROR_MPS_CONNECTION_FAILED,
         "the MPS server offers GPU {}, and this process was started with --gpus {}", offer.gpu,
         machine::settings().gpuCount);
  }
  offer.domains = offer.sms == machine::allSms(gpu) ? machine::localityDomains(gpu)
                                                    : std::vector<machine::LocalityDomain>{{offer.sms}};
  seats_.push_back(std::make_shared<Seat>(*this, static_cast<int>(seats_.size()), offer));
  // It owns nothing, so that launches count no references. The client is never destroyed.
  offer.policy = {std::shared_ptr<void>(), seats_.back().get()};
  devices_.push_back(std::move(offer));
}

void Client::end(const Error& cause) {
  if (!endCause_) log("error {}: {}", static_cast<int>(cause.code()), cause.what());
  onEnd_(cause);
  std::ranges::for_each(seats_, &Seat::liftLimits);
  device::notePolicyChange();
  const std::scoped_lock lock(answerMutex_);
  if (!endCause_) endCause_ = cause;
  answered_.notify_all();
}

std::uint64_t Client::memoryAllowance(int device, std::uint64_t usedBytes) {
  return reserveMemory(device, usedBytes, false);
}

std::uint64_t Client::reserveMemory(int device, std::uint64_t bytes, bool isWithinSoftLimit) {
  if (!seats_[device]->isShared()) return machine::settings().gpu->memoryBytes;
  const std::scoped_lock oneAtATime(requestMutex_);
  const Clock::time_point deadline = Clock::now() + kMostEvictionTime;
  for (auto pause = 1ms;; pause = std::min(2 * pause, kLongestBackOff)) {
    send(Message::of("reserve", device, bytes, isWithinSoftLimit ? 1 : 0));
    std::unique_lock lock(answerMutex_);
    answered_.wait(lock, [&] { return answer_ || endCause_; });
    if (endCause_) throw Error(endCause_->code(), "");
    const Message answer = *std::exchange(answer_, std::nullopt);
    if (!answer.flag(2) || Clock::now() > deadline) return answer.number<std::uint64_t>(1);
    lock.unlock();
    std::this_thread::sleep_for(pause);
  }
}

void Client::noteMemory(int device, std::uint64_t bytes, bool isOverSoftLimit) {
  seats_[device]->reportUse(bytes, isOverSoftLimit);
}

}  // namespace nogpu::mps
