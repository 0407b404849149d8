#include "codegen/llvm/vector/pieces.hpp"

#include <llvm/Analysis/VectorUtils.h>

namespace nogpu::codegen {
using namespace llvm;

namespace {

// A piece costs a load and a share of the permutes: about as much as this many lanes of a gather.
constexpr unsigned kLanesPerPiece = 4;

bool isUsed(int user) { return user >= 0; }

}  // namespace

Pieces::Pieces(Lanes& lanes, unsigned width, const MemoryOp& op, const Shape& address)
    : builder_(lanes.context().builder()), op_(op), width_(width), places_(width_ * op.access.count) {
  const std::int64_t elementBytes = op.size() / op.access.count;
  SmallVector<std::pair<std::int64_t, int>> wanted;
  for (unsigned lane = 0; lane < width_; ++lane) {
    contiguous_ = contiguous_ && address.offset(lane) == lane * op.size();
    for (unsigned i = 0; i < op.access.count; ++i)
      wanted.emplace_back((address.offset(lane) / elementBytes) + i, (i * width_) + lane);
  }
  sort(wanted);
  const std::uint64_t span = wanted.back().first - wanted.front().first + 1;
  length_ =
      std::min<std::uint64_t>(PowerOf2Ceil(span), lanes.unit().floatLanes * sizeof(float) / elementBytes);
  if (contiguous_ && op.access.count == 1) length_ = width_;
  for (const auto& [element, user] : wanted) {
    if (pieces_.empty() || element >= pieces_.back().start + length_)
      pieces_.push_back({element, SmallVector<int, 16>(length_, -1)});
    const auto place = element - pieces_.back().start;
    oneLanePerElement_ = !isUsed(std::exchange(pieces_.back().users[place], user)) && oneLanePerElement_;
    places_[user] = ((pieces_.size() - 1) * length_) + place;
  }
}

bool Pieces::isWorthwhile() const {
  return contiguous_ || pieces_.size() <= std::max<std::size_t>(2, places_.size() / kLanesPerPiece);
}

bool Pieces::hasGaps() const {
  return any_of(pieces_, [](const Piece& piece) { return !all_of(piece.users, isUsed); });
}

Value* Pieces::maskFor(const Piece& piece, Value* mask) {
  const auto order =
      map_to_vector(piece.users, [&](int user) -> int { return isUsed(user) ? user % width_ : width_; });
  return builder_.CreateShuffleVector(mask, Constant::getNullValue(mask->getType()), order);
}

Value* Pieces::pointerTo(const Piece& piece, Value* start) {
  return builder_.CreateGEP(op_.element, start, builder_.getInt64(piece.start));
}

ContextAccess::Values Pieces::load(Value* start, Value* mask) {
  auto* type = FixedVectorType::get(op_.element, length_);
  const Align alignment(op_.size() / op_.access.count);
  SmallVector<Value*> loaded;
  for (const Piece& piece : pieces_) {
    Value* pointer = pointerTo(piece, start);
    if (mask == nullptr) {
      loaded.push_back(builder_.CreateAlignedLoad(type, pointer, alignment));
    } else {
      loaded.push_back(builder_.CreateMaskedLoad(type, pointer, alignment, maskFor(piece, mask),
                                                 Constant::getNullValue(type)));
    }
  }
  Value* all = loaded.size() == 1 ? loaded.front() : concatenateVectors(builder_, loaded);
  ContextAccess::Values elements;
  for (unsigned i = 0; i < op_.access.count; ++i)
    elements.push_back(builder_.CreateShuffleVector(all, ArrayRef(places_).slice(i * width_, width_)));
  return elements;
}

void Pieces::store(Value* start, Value* mask, ArrayRef<Value*> elements) {
  const Align alignment(op_.size() / op_.access.count);
  Value* all = elements.size() == 1 ? elements.front() : concatenateVectors(builder_, elements);
  for (const Piece& piece : pieces_) {
    Value* values = builder_.CreateShuffleVector(all, piece.users);
    if (mask == nullptr) {
      builder_.CreateAlignedStore(values, pointerTo(piece, start), alignment);
    } else {
      builder_.CreateMaskedStore(values, pointerTo(piece, start), alignment, maskFor(piece, mask));
    }
  }
}

}  // namespace nogpu::codegen
