// The MPS daemon's decisions, with model clients and a clock that the test moves.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "machine/settings.hpp"
#include "mps/daemon/clients.hpp"
#include "mps/daemon/commands.hpp"

namespace nogpu::mps {
namespace {

using namespace std::chrono_literals;
using machine::SmSet;

constexpr std::size_t kSmsPerChunk = 8;
constexpr int kChunks = 16;

struct ModelClient {
  // Those that it runs on, or may yet be told to.
  SmSet mayUse() const {
    SmSet all = sms;
    for (const Message& message : inbox) all |= message.text(0) == "grant" ? SmSet(message.text(3)) : SmSet();
    return all;
  }

  std::string space;
  SmSet sms;
  std::deque<Message> inbox;
  bool isWelcomed = false;
};

class Daemon {
 public:
  Daemon() { state.uid = 0; }

  std::string command(const std::string& line, uid_t user = 0) {
    return runCommandV3(state, {.uid = user}, splitAt(line, " "));
  }

  ConnectionId join(const Route& route) {
    attach(state, {++last_, {static_cast<int>(last_), 0}, route, {{"gpu", "h100"}}});
    clients[last_].space = route.space;
    update();
    return last_;
  }

  void drop(ConnectionId id) {
    clients.erase(id);
    detach(state, id);
    update();
  }

  // Its oldest message.
  void deliver(ConnectionId id) {
    ModelClient& client = clients.at(id);
    if (client.inbox.empty()) return;
    const Message message = client.inbox.front();
    client.inbox.pop_front();
    if (message.text(0) == "terminate") return drop(id);
    client.isWelcomed = client.isWelcomed || message.text(0) == "welcome";
    if (message.text(0) != "grant") return;
    client.sms = SmSet(message.text(3));
    hear(id, Message::of("ack", message.text(2)));
  }

  void deliverAll() {
    const auto hasMail = [](const auto& entry) { return !entry.second.inbox.empty(); };
    for (auto next = clients.begin(); (next = std::ranges::find_if(clients, hasMail)) != clients.end();)
      deliver(next->first);
  }

  void hear(ConnectionId id, const Message& message) {
    handleClientMessage(state, id, message);
    update();
  }

  void update() {
    due = updateGrants(state, now);
    for (auto& [id, message] : std::exchange(state.outbox, {})) {
      if (clients.contains(id)) clients.at(id).inbox.push_back(std::move(message));
    }
  }

  State state{3, "pipes"};
  std::map<ConnectionId, ModelClient> clients;
  Clock::time_point now = Clock::now();
  Clock::time_point due;

 private:
  ConnectionId last_ = 0;
};

// A random layout of partitions, and what its clients do.
class History {
 public:
  explicit History(unsigned seed) : random_(seed) {
    daemon_.command("server create s");
    for (int left = kChunks - below(4); left > 0;) {
      Partition asked{.chunks = 1 + below(std::min(left, 5)), .isShareable = below(3) != 0};
      asked.mostChunks = below(3) == 0 ? 0 : asked.chunks + below(kChunks - asked.chunks + 1);
      left -= asked.chunks;
      const std::string name = fmt::format("p{}", layout_.size());
      daemon_.command(
          fmt::format("sm-partition create {} server=s device=0 chunks={} shareable={} max-chunks={}", name,
                      asked.chunks, asked.isShareable, asked.mostChunks));
      daemon_.command(fmt::format("namespace create {} s", name));
      daemon_.command(fmt::format("namespace set {0} s device=0 sm-partition={0}", name));
      layout_[name] = asked;
      spare_.chunks -= asked.chunks;
    }
    layout_[kDefaultNamespace] = spare_;
  }

  void step() {
    const int choice = below(10);
    if (choice < 2 || daemon_.clients.empty()) {
      daemon_.join({"s", std::next(layout_.begin(), below(layout_.size()))->first});
      return;
    }
    const ConnectionId id = std::next(daemon_.clients.begin(), below(daemon_.clients.size()))->first;
    if (choice < 4) return daemon_.drop(id);
    if (choice > 4 || daemon_.state.clients.at(id).stage == AttachedClient::Stage::Leaving)
      return daemon_.deliver(id);
    daemon_.command(fmt::format("client terminate {}", id));
    daemon_.update();
  }

  void checkThatNoSmIsHeldTwice() const {
    for (const auto& [id, one] : daemon_.clients) {
      for (const auto& [otherId, other] : daemon_.clients)
        ASSERT_TRUE(one.space == other.space || (one.mayUse() & other.mayUse()).none())
            << id << ", " << otherId;
    }
  }

  // Once all is said, borrowers have all that is lent, or all that they may have.
  void checkThatNoSmIsLost() {
    daemon_.deliverAll();
    std::map<std::string, int> held;
    for (const auto& [id, client] : daemon_.clients) {
      ASSERT_TRUE(client.isWelcomed);
      const auto chunks = static_cast<int>(client.sms.count() / kSmsPerChunk);
      ASSERT_EQ(held.try_emplace(client.space, chunks).first->second, chunks);
    }
    int lent = 0;
    int wanted = 0;
    int borrowed = 0;
    for (const auto& [name, partition] : layout_) {
      if (!held.contains(name)) {
        lent += partition.isShareable ? partition.chunks : 0;
        continue;
      }
      const int most = std::max(partition.chunks, partition.mostChunks);
      ASSERT_TRUE(held[name] >= partition.chunks && held[name] <= most) << name;
      wanted += most - partition.chunks;
      borrowed += held[name] - partition.chunks;
    }
    ASSERT_EQ(borrowed, std::min(lent, wanted));
  }

  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }

 private:
  std::mt19937 random_;
  Daemon daemon_;
  Partition spare_{.chunks = kChunks, .isShareable = true};  // what no partition owns
  std::map<std::string, Partition> layout_;
};

TEST(Mps, NoSmIsEverHeldTwiceOrLost) {
  ASSERT_EQ(machine::settings().gpu->id, "h100");
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    History history(seed);
    for (int step = 0; step < 150 && !HasFailure(); ++step) {
      history.step();
      history.checkThatNoSmIsHeldTwice();
      if (history.below(10) == 0) history.checkThatNoSmIsLost();
    }
  }
}

TEST(Mps, ABorrowerThatDoesNotAnswerIsTerminated) {
  Daemon daemon;
  for (const char* line :
       {"server create s", "sm-partition create p server=s device=0 chunks=1 max-chunks=16",
        "namespace create p s", "namespace set p s device=0 sm-partition=p"})
    daemon.command(line);
  const ConnectionId borrower = daemon.join({"s", "p"});
  daemon.deliverAll();
  const ConnectionId owner = daemon.join({"s"});
  EXPECT_TRUE(daemon.clients.at(owner).inbox.empty());
  ASSERT_EQ(daemon.due, daemon.now + kContractTimeout);
  daemon.now = daemon.due;
  daemon.update();
  EXPECT_EQ(daemon.clients.at(borrower).inbox.back().text(0), "terminate");
  daemon.clients.erase(borrower);
  daemon.deliverAll();
  EXPECT_EQ(daemon.clients.at(owner).sms.count(), 124U);
}

TEST(Mps, BusyServersTakeTurnsAndAnIdleOneGivesUpItsTurn) {
  Daemon daemon;
  for (const char* line : {"compute-policy set timeslice=medium", "server create a", "server create b",
                           "server set a timeslice-pct=25", "server set b timeslice-pct=75"})
    daemon.command(line);
  const ConnectionId a = daemon.join({"a"});
  const ConnectionId b = daemon.join({"b"});
  const auto lastSlice = [&](ConnectionId id) { return daemon.clients.at(id).inbox.back().words; };
  const auto slice = [](int microseconds) { return Message::of("slice", 0, microseconds).words; };
  daemon.hear(b, Message::of("busy", 0, 1));
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(daemon.due - daemon.now, 5ms);
    EXPECT_EQ(lastSlice(a), slice(5000));
    daemon.now = daemon.due;
    daemon.update();
    ASSERT_EQ(daemon.due - daemon.now, 15ms);
    EXPECT_EQ(lastSlice(b), slice(15000));
    daemon.now = daemon.due;
    daemon.update();
  }
  daemon.now += 1ms;
  daemon.hear(a, Message::of("busy", 0, 0));
  EXPECT_EQ(lastSlice(a), slice(0));
  EXPECT_EQ(lastSlice(b), slice(-1));
  EXPECT_EQ(daemon.due, Clock::time_point::max());
}

TEST(Mps, OnlyTheOwnerOrRootChangesAServer) {
  constexpr uid_t kOwner = 1000;
  Daemon daemon;
  daemon.command("server create s", kOwner);
  for (const char* line : {"server set s timeslice-pct=50", "namespace create n s",
                           "sm-partition create p server=s device=0 chunks=1", "server delete s"}) {
    EXPECT_THROW(daemon.command(line, kOwner + 1), Error) << line;
    EXPECT_NO_THROW(daemon.command("server list s", kOwner + 1));
    EXPECT_NO_THROW(daemon.command(line, kOwner)) << line;
  }
  for (const char* line : {"quit", "feature disable memacct", "compute-policy set timeslice=long",
                           "server create t uid=0", "server create uid_0"})
    EXPECT_THROW(daemon.command(line, kOwner), Error) << line;
}

TEST(Mps, ADeviceTakesSixtyClients) {
  Daemon daemon;
  for (int client = 0; client < 60; ++client) daemon.join({});
  try {
    daemon.join({});
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), CUDA_ERROR_MPS_MAX_CLIENTS_REACHED);
  }
}

TEST(Mps, UnderV2AnotherUserWaitsForTheServer) {
  Daemon daemon;
  daemon.state.protocol = 2;
  const ConnectionId first = daemon.join({});
  constexpr ConnectionId kSecond = 99;
  attach(daemon.state, {kSecond, {2, 1000}, {}, {{"gpu", "h100"}}});
  daemon.update();
  EXPECT_FALSE(daemon.state.clients.contains(kSecond));
  daemon.drop(first);
  EXPECT_EQ(daemon.state.clients.at(kSecond).route.server, "uid_1000");
  EXPECT_EQ(daemon.state.servers.size(), 1U);
}

}  // namespace
}  // namespace nogpu::mps
