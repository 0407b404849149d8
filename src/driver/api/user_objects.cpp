// Objects of the program's whose lifetime graphs share.
#include <limits>

#include "driver/graph/graph.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace nogpu::driver {

// Its handle lasts until the last reference goes, whoever holds that.
struct UserObject {
  std::weak_ptr<void> object;
  UserReferences program;
};

}  // namespace nogpu::driver

namespace {

void checkCount(unsigned count) { require(count > 0 && count <= std::numeric_limits<int>::max()); }

void retain(UserReferences& references, CUuserObject handle, unsigned count) {
  checkCount(count);
  references.object = state().userObjects.get(handle)->object.lock();
  require(references.object != nullptr);
  references.count += count;
}

void release(UserReferences& references, unsigned count) {
  checkCount(count);
  if (count > references.count)
    fail(CUDA_ERROR_INVALID_VALUE, "more references to a user object are released than are held");
  references.count -= count;
  if (references.count == 0) references.object.reset();
}

}  // namespace

CUresult cuUserObjectCreate(CUuserObject* result, void* pointer, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  return graphEntry([&] {
    checkCount(count);
    require(result != nullptr && destroy != nullptr && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    auto* handle = newHandle<CUuserObject>();
    const std::shared_ptr<void> object(handle, [pointer, destroy](CUuserObject last) {
      static auto* const destroyer = new device::HostFunctionThread;
      state().userObjects.discard(last);
      destroyer->post([=] { destroy(pointer); });
    });
    *result =
        state().userObjects.add(std::make_shared<UserObject>(object, UserReferences{object, count}), handle);
  });
}

CUresult cuUserObjectRetain(CUuserObject object, unsigned count) {
  return graphEntry([&] { retain(state().userObjects.get(object)->program, object, count); });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return graphEntry([&] { release(state().userObjects.get(object)->program, count); });
}

CUresult cuGraphRetainUserObject(CUgraph handle, CUuserObject object, unsigned count, unsigned flags) {
  return graphEntry([&] {
    requireFlags(flags, CU_GRAPH_USER_OBJECT_MOVE);
    checkCount(count);
    Graph& graph = Graph::get(handle);
    const auto user = state().userObjects.get(object);
    const bool moves = flags == CU_GRAPH_USER_OBJECT_MOVE;
    require(!moves || count <= user->program.count);
    retain(graph.userObjects[object], object, count);
    if (moves) release(user->program, count);
  });
}

CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned count) {
  return graphEntry([&] {
    auto& held = Graph::get(graph).userObjects;
    const auto found = held.find(object);
    require(found != held.end());
    release(found->second, count);
    if (found->second.count == 0) held.erase(found);
  });
}
