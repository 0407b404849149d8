// nvcc: -Wno-deprecated-declarations
// Arrays and textures. Expected values follow the programming guide's chapter on texture fetching.
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>

#include "array_support.cuh"

namespace {

// Guards the cases that check a choice of nogpu's own, where CUDA leaves the result open.
bool isNogpu() { return std::getenv("NOGPU_ENGINE") != nullptr; }

cudaResourceDesc bufferOf(void* memory, size_t bytes) {
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {memory, cudaCreateChannelDesc<int>(), bytes};
  return resource;
}

cudaTextureDesc sampling(cudaTextureFilterMode filter = cudaFilterModePoint,
                         cudaTextureAddressMode mode = cudaAddressModeClamp, bool normalized = false) {
  cudaTextureDesc how{{mode, mode, mode}, filter};
  how.normalizedCoords = normalized ? 1 : 0;
  return how;
}

cudaTextureObject_t makeTexture(const cudaResourceDesc& resource, const cudaTextureDesc& how = sampling(),
                                const cudaResourceViewDesc* view = nullptr) {
  cudaTextureObject_t texture = 0;
  CHECK_OK(cudaCreateTextureObject(&texture, &resource, &how, view));
  return texture;
}

enum class Fetch {
  D1,
  D2,
  D3,
  Layered1,
  Layered2,
  Cube,
  LayeredCube,
  Lod,
  Grad,
  CubeGrad,
  Gather,
  Offset,
  Integer,
  Half
};

// w is the layer, the level, the gradient or the channel.
__device__ float4 fetchOne(Fetch how, cudaTextureObject_t t, float4 p) {
  float4 r{};
  switch (how) {
    case Fetch::D1:
      return tex1D<float4>(t, p.x);
    case Fetch::D2:
      return tex2D<float4>(t, p.x, p.y);
    case Fetch::D3:
      return tex3D<float4>(t, p.x, p.y, p.z);
    case Fetch::Layered1:
      return tex1DLayered<float4>(t, p.x, p.w);
    case Fetch::Layered2:
      return tex2DLayered<float4>(t, p.x, p.y, p.w);
    case Fetch::Cube:
      return texCubemap<float4>(t, p.x, p.y, p.z);
    case Fetch::LayeredCube:
      return texCubemapLayered<float4>(t, p.x, p.y, p.z, p.w);
    case Fetch::Lod:
      return tex2DLod<float4>(t, p.x, p.y, p.w);
    case Fetch::Grad:
      return tex2DGrad<float4>(t, p.x, p.y, {p.z, 0}, {0, p.w});
    case Fetch::CubeGrad:
      return texCubemapGrad<float4>(t, p.x, p.y, p.z, {0, p.w, 0, 0}, {});
    case Fetch::Gather:
      return p.w == 0 ? tex2Dgather<float4>(t, p.x, p.y, 0) : tex2Dgather<float4>(t, p.x, p.y, 1);
    case Fetch::Offset:
      asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}], {-1, 2};"
          : "=f"(r.x), "=f"(r.y), "=f"(r.z), "=f"(r.w)
          : "l"(t), "f"(p.x), "f"(p.y));
      break;
    case Fetch::Integer:
      asm("tex.2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}];"
          : "=f"(r.x), "=f"(r.y), "=f"(r.z), "=f"(r.w)
          : "l"(t), "r"(static_cast<int>(p.x)), "r"(static_cast<int>(p.y)));
      break;
    case Fetch::Half: {
      unsigned pairs[2];
      asm("tex.2d.v2.f16x2.f32 {%0, %1}, [%2, {%3, %4}];"
          : "=r"(pairs[0]), "=r"(pairs[1])
          : "l"(t), "f"(p.x), "f"(p.y));
      r.x = __half2float(__ushort_as_half(pairs[0]));
      r.y = __half2float(__ushort_as_half(pairs[0] >> 16));
    }
  }
  return r;
}

__global__ void fetchAll(Fetch how, cudaTextureObject_t texture, float4* points, unsigned count) {
  const unsigned index = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (index < count) points[index] = fetchOne(how, texture, points[index]);
}

using Points = std::vector<float4>;

// The first `channels` of each result.
Floats fetch(Fetch how, cudaTextureObject_t texture, const Points& points, int channels = 1) {
  const DeviceArray<float4> data(points);
  fetchAll<<<(points.size() + 63) / 64, 64>>>(how, texture, data.get(), points.size());
  Floats values;
  for (const float4 r : data.toHost()) {
    const std::array all{r.x, r.y, r.z, r.w};
    values.insert(values.end(), all.begin(), all.begin() + channels);
  }
  return values;
}

void checkNear(const Floats& actual, const Floats& expected, float tolerance) {
  CHECK_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= tolerance)) CHECK_EQ(actual[i], expected[i]);
  }
}

// The guide's formulas, for a texture whose texels count up from 0.
struct Model {
  std::array<int, 3> size;
  int dimensions;
  cudaTextureDesc how;

  double texel(std::array<int, 3> index) const {
    for (int axis = 0; axis < dimensions; ++axis) {
      const int n = size[axis];
      int& i = index[axis];
      const cudaTextureAddressMode mode = how.addressMode[axis];
      if (mode == cudaAddressModeBorder && (i < 0 || i >= n)) return how.borderColor[0];
      if (mode == cudaAddressModeWrap && how.normalizedCoords != 0) i = ((i % n) + n) % n;
      while (mode == cudaAddressModeMirror && how.normalizedCoords != 0 && (i < 0 || i >= n))
        i = i < 0 ? -1 - i : (2 * n) - 1 - i;
      i = std::clamp(i, 0, n - 1);
    }
    return index[0] + (size[0] * (index[1] + (size[1] * index[2])));
  }

  double sample(std::array<double, 3> point, int axis = 0, std::array<int, 3> index = {}) const {
    if (axis == dimensions) return texel(index);
    const bool linear = how.filterMode == cudaFilterModeLinear;
    const double x = (point[axis] * (how.normalizedCoords != 0 ? size[axis] : 1)) - (linear ? 0.5 : 0);
    index[axis] = std::floor(x);
    const double alpha = linear ? x - index[axis] : 0;
    const double low = sample(point, axis + 1, index);
    ++index[axis];
    return ((1 - alpha) * low) + (alpha * sample(point, axis + 1, index));
  }
};

void checkAgainst(const Model& model, cudaArray_t array) {
  Points points;
  Floats expected;
  unsigned state = 1;
  const auto next = [&](int axis) {
    state = (state * 1664525) + 1013904223;
    // Odd 64ths from -2 to 3 times the size: never on a texel's edge, and 8 bits hold their fractions.
    const float position = ((static_cast<int>((state >> 8) % 160) * 2) - 127) / 64.0F;
    return model.how.normalizedCoords != 0 ? position : position * model.size[axis];
  };
  while (points.size() < 300) {
    const float4 p = points.emplace_back(float4{next(0), next(1), next(2)});
    expected.push_back(model.sample({p.x, p.y, p.z}));
  }
  const cudaTextureObject_t texture = makeTexture(resourceOf(array), model.how);
  // In 2-D and 3-D the GPU also rounds the products of its weights.
  const float tolerance = isNogpu() || model.dimensions == 1 ? 1e-4 : 0.5;
  checkNear(fetch(static_cast<Fetch>(model.dimensions - 1), texture, points), expected, tolerance);
  CHECK_OK(cudaDestroyTextureObject(texture));
}

// Level n holds 10 n everywhere.
cudaResourceDesc makeMipmap(cudaExtent size, unsigned flags = 0) {
  cudaResourceDesc resource{cudaResourceTypeMipmappedArray};
  const cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>();
  CHECK_OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &channels, size, 99, flags));
  cudaArray_t array = nullptr;
  for (unsigned level = 0; (size.width >> level) != 0; ++level) {
    CHECK_OK(cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level));
    cudaExtent extent{};
    CHECK_OK(cudaArrayGetInfo(nullptr, &extent, nullptr, array));
    CHECK(extent.width == size.width >> level && extent.height == std::max<size_t>(size.height >> level, 1));
    fill(array, Floats(extent.width * extent.height * 6, 10.0F * level), extent);
  }
  return resource;
}

cudaTextureDesc mipSampling(cudaTextureFilterMode betweenLevels) {
  cudaTextureDesc how = sampling(cudaFilterModePoint, cudaAddressModeClamp, true);
  how.mipmapFilterMode = betweenLevels;
  how.maxMipmapLevelClamp = 100;
  how.disableTrilinearOptimization = 1;
  return how;
}

Points atLevels(const Floats& levels) {
  Points points;
  for (const float level : levels) points.push_back({0.5F, 0.5F, 0, level});
  return points;
}

// The first texels of a texture of one row.
template <typename T>
Floats decode(const std::vector<T>& texels, int channels,
              cudaChannelFormatDesc format = cudaCreateChannelDesc<T>(), int srgb = 0) {
  cudaTextureDesc how = sampling();
  how.readMode =
      format.f == cudaChannelFormatKindFloat ? cudaReadModeElementType : cudaReadModeNormalizedFloat;
  how.sRGB = srgb;
  Points points;
  for (const float x : counting(texels.size())) points.push_back({x});
  return fetch(Fetch::D1, makeTexture(resourceOf(makeArray(texels, {texels.size()}, 0, format)), how), points,
               channels);
}

// The first two rows of a compressed block.
template <typename Block>
Floats decompress(Block block, cudaResourceViewFormat format, int channels) {
  const cudaResourceViewDesc view{format, 4, 4};
  cudaTextureDesc how = sampling();
  how.readMode = cudaReadModeNormalizedFloat;
  Points points;
  for (int index = 0; index < (channels == 4 ? 4 : 8); ++index)
    points.push_back(make_float4(index % 4, index >> 2, 0, 0));
  return fetch(Fetch::D2, makeTexture(resourceOf(makeArray(std::vector{block}, {1, 1})), how, &view), points,
               channels);
}

__global__ void fetchBuffers(const cudaTextureObject_t* textures, int count, int first, int* out) {
  out[threadIdx.x] = tex1Dfetch<int>(textures[threadIdx.x % count], first + static_cast<int>(threadIdx.x));
}

std::vector<int> fetchBuffers(const std::vector<cudaTextureObject_t>& textures, int first, int count) {
  const DeviceArray<cudaTextureObject_t> handles(textures);
  const DeviceArray<int> out(count);
  fetchBuffers<<<1, count>>>(handles.get(), textures.size(), first, out.get());
  return out.toHost();
}

__global__ void fetchIntegers(cudaTextureObject_t texture, int* out) {
  const short2 value = tex1D<short2>(texture, 0);
  out[0] = value.x;
  out[1] = value.y;
}

__global__ void query(cudaTextureObject_t texture, cudaSurfaceObject_t surface, int* out) {
  asm("txq.width.b32 %0, [%1];" : "=r"(out[0]) : "l"(texture));
  asm("txq.height.b32 %0, [%1];" : "=r"(out[1]) : "l"(texture));
  asm("txq.level.width.b32 %0, [%1], %2;" : "=r"(out[2]) : "l"(texture), "r"(2));
  asm("txq.num_mipmap_levels.b32 %0, [%1];" : "=r"(out[3]) : "l"(texture));
  asm("suq.width.b32 %0, [%1];" : "=r"(out[4]) : "l"(surface));
  asm("suq.array_size.b32 %0, [%1];" : "=r"(out[5]) : "l"(surface));
}

}  // namespace

TEST_CASE(addressingAndFiltering) {
  const std::array<cudaExtent, 3> extents{{{5, 0, 0}, {5, 3, 0}, {5, 3, 7}}};
  for (int dimensions = 1; dimensions <= 3; ++dimensions) {
    cudaArray_t array = makeArray(counting(5 * 3 * 7), extents[dimensions - 1]);
    for (int choice = 0; choice < 16; ++choice) {
      cudaTextureDesc how =
          sampling(static_cast<cudaTextureFilterMode>(choice & 1), cudaAddressModeWrap, (choice & 2) != 0);
      for (int axis = 0; axis < 3; ++axis)
        how.addressMode[axis] = static_cast<cudaTextureAddressMode>(((choice / 4) + axis) % 4);
      how.borderColor[0] = -8;
      checkAgainst({{5, 3, 7}, dimensions, how}, array);
    }
    CHECK_OK(cudaFreeArray(array));
  }
}

TEST_CASE(weightsHaveEightBits) {
  const auto texture =
      makeTexture(resourceOf(makeArray(Floats{0, 256, INFINITY}, {3})), sampling(cudaFilterModeLinear));
  CHECK_EQ(fetch(Fetch::D1, texture, {{0.501F}, {0.503F}, {0.8F}, {-INFINITY}, {NAN}}),
           (Floats{0, 1, 77, 0, 0}));
  if (isNogpu()) CHECK_EQ(fetch(Fetch::D1, texture, {{1.5F}, {1e30F}}), (Floats{256, INFINITY}));
}

TEST_CASE(formats) {
  checkNear(decode<unsigned char>({0, 51, 255}, 1), {0, 0.2F, 1}, 1e-7);
  checkNear(decode<char2>({{-128, -127}, {64, 127}}, 2), {-1, -1, 64.0F / 127, 1}, 1e-4);
  checkNear(decode<ushort4>({{0, 13107, 65535, 1}}, 4), {0, 0.2F, 1, 1.0F / 65535}, 1e-7);
  checkNear(decode<short>({-32768, 32767}, 1), {-1, 1}, 0);
  CHECK_EQ(decode<float4>({{1, 2, 3, 4}, {5, 6, 7, -0.5F}}, 4), (Floats{1, 2, 3, 4, 5, 6, 7, -0.5F}));
  CHECK_EQ(decode<unsigned short>({0x3C00, 0xC100, 0x0001, 0xFC00}, 1, cudaCreateChannelDescHalf()),
           (Floats{1, -2.5F, 0x1p-24F, -INFINITY}));
  checkNear(decode<unsigned>({1023U | (341U << 20) | (2U << 30)}, 4,
                             cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized1010102>()),
            {1, 0, 1.0F / 3, 2.0F / 3}, 1e-4);
  // Alpha stays linear.
  checkNear(decode<uchar4>({{10, 128, 255, 51}}, 4, cudaCreateChannelDesc<uchar4>(), 1),
            {0.003035F, 0.215861F, 1, 0.2F}, 1e-3);

  const DeviceArray<int> out(2);
  fetchIntegers<<<1, 1>>>(makeTexture(resourceOf(makeArray<short2>({{-300, 7}}, {1}))), out.get());
  CHECK_EQ(out.toHost(), (std::vector{-300, 7}));
}

TEST_CASE(blockCompression) {
  constexpr float kThird = 1.0F / 3;
  constexpr float kTolerance = 0.02F;
  // Red and blue, then the codes 0 to 3.
  checkNear(decompress(uint2{0x001FF800, 0xE4}, cudaResViewFormatUnsignedBlockCompressed1, 4),
            {1, 0, 0, 1, 0, 0, 1, 1, 2 * kThird, 0, kThird, 1, kThird, 0, 2 * kThird, 1}, kTolerance);
  checkNear(decompress(uint2{0xF800001F, 0xE4}, cudaResViewFormatUnsignedBlockCompressed1, 4),
            {0, 0, 1, 1, 1, 0, 0, 1, 0.5F, 0, 0.5F, 1, 0, 0, 0, 0}, kTolerance);
  checkNear(decompress(uint4{0xFA50, 0, 0x07E0, 0}, cudaResViewFormatUnsignedBlockCompressed2, 4),
            {0, 1, 0, 0, 0, 1, 0, kThird, 0, 1, 0, 2 * kThird, 0, 1, 0, 1}, kTolerance);
  // After the two ends come the codes 0 to 7.
  checkNear(decompress(uint4{0xC68800FF, 0xFA, 0x07E0, 0}, cudaResViewFormatUnsignedBlockCompressed3, 4),
            {0, 1, 0, 1, 0, 1, 0, 0, 0, 1, 0, 6.0F / 7, 0, 1, 0, 5.0F / 7}, kTolerance);
  checkNear(decompress(uint2{0xC688FF00, 0xFA}, cudaResViewFormatUnsignedBlockCompressed4, 1),
            {0, 1, 0.2F, 0.4F, 0.6F, 0.8F, 0, 1}, kTolerance);
  checkNear(decompress(uint2{0xC6887F00, 0xFA}, cudaResViewFormatSignedBlockCompressed4, 1),
            {0, 1, 0.2F, 0.4F, 0.6F, 0.8F, -1, 1}, kTolerance);
  CHECK_EQ(decompress(uint4{0, 0, 0xFF, 0}, cudaResViewFormatUnsignedBlockCompressed5, 2)[1], 1.0F);
}

// Random blocks, which take each mode and partition many times. The digests are from the bcdec 0.97 decoder.
TEST_CASE(bc6AndBc7) {
  constexpr unsigned kBlocksAlong = 96;
  std::vector<uint4> blocks(kBlocksAlong * kBlocksAlong);
  std::mt19937 random(1);
  for (uint4& block : blocks) {
    for (unsigned* word : {&block.x, &block.y, &block.z, &block.w}) *word = random();
  }
  Points points;
  for (unsigned y = 0; y < 4 * kBlocksAlong; ++y) {
    for (unsigned x = 0; x < 4 * kBlocksAlong; ++x) points.push_back(make_float4(x, y, 0, 0));
  }
  const auto digestOf = [&](cudaResourceViewFormat format, int channels, cudaTextureReadMode readMode,
                            double scale) {
    const cudaResourceViewDesc view{format, 4 * kBlocksAlong, 4 * kBlocksAlong};
    cudaTextureDesc how = sampling();
    how.readMode = readMode;
    const auto texture = makeTexture(resourceOf(makeArray(blocks, {kBlocksAlong, kBlocksAlong})), how, &view);
    std::uint64_t digest = 0;
    for (const float value : fetch(Fetch::D2, texture, points, channels))
      digest = (digest * 1000003) + (std::isinf(value) ? 1 : std::llround(value * scale));
    return digest;
  };
  CHECK_EQ(digestOf(cudaResViewFormatUnsignedBlockCompressed6H, 3, cudaReadModeElementType, 0x1p24),
           0x18990D1CCD228B50U);
  CHECK_EQ(digestOf(cudaResViewFormatSignedBlockCompressed6H, 3, cudaReadModeElementType, 0x1p24),
           0x58B9E5D3E86E241FU);
  // A BC7 block's mode is the number of zeros that it starts with.
  for (uint4& block : blocks) block.x = (block.x | 1) << (random() % 9);
  CHECK_EQ(digestOf(cudaResViewFormatUnsignedBlockCompressed7, 4, cudaReadModeNormalizedFloat, 255),
           0x16FE0B1498A2ADC1U);
}

TEST_CASE(layersAndViews) {
  const auto rows = makeTexture(resourceOf(makeArray(counting(12), {4, 0, 3}, cudaArrayLayered)),
                                sampling(cudaFilterModeLinear));
  CHECK_EQ(fetch(Fetch::Layered1, rows, {{1, 0, 0, 0}, {9, 0, 0, 1}, {0, 0, 0, 7}}), (Floats{0.5F, 7, 8}));
  const cudaResourceDesc layers = resourceOf(makeArray(counting(24), {3, 2, 4}, cudaArrayLayered));
  CHECK_EQ(fetch(Fetch::Layered2, makeTexture(layers), {{2, 1, 0, 0}, {1, 0, 0, 3}}), (Floats{5, 19}));
  const cudaResourceViewDesc middle{cudaResViewFormatFloat1, 3, 2, 4, 0, 0, 1, 2};
  CHECK_EQ(fetch(Fetch::Layered2, makeTexture(layers, sampling(), &middle), {{0, 0, 0, 0}, {0, 0, 0, 3}}),
           (Floats{6, 12}));
  const cudaResourceViewDesc asFloat{cudaResViewFormatFloat1, 1};
  CHECK_EQ(fetch(Fetch::D1,
                 makeTexture(resourceOf(makeArray<unsigned>({0x40400000}, {1})), sampling(), &asFloat), {{}}),
           Floats{3});
}

TEST_CASE(cubemaps) {
  const cudaResourceDesc cube = resourceOf(makeArray(counting(24), {2, 2, 6}, cudaArrayCubemap));
  const cudaTextureDesc nearest = sampling(cudaFilterModePoint, cudaAddressModeClamp, true);
  // By the guide's table, each has s > 0 and t < 0, which is texel 1 of its face.
  const Points directions{{2, 1, -1}, {-2, 1, 1}, {1, 2, -1}, {1, -2, 1}, {1, 1, 2}, {-1, 1, -2}};
  CHECK_EQ(fetch(Fetch::Cube, makeTexture(cube, nearest), directions), (Floats{1, 5, 9, 13, 17, 21}));
  const cudaResourceDesc two =
      resourceOf(makeArray(counting(48), {2, 2, 12}, cudaArrayCubemap | cudaArrayLayered));
  CHECK_EQ(fetch(Fetch::LayeredCube, makeTexture(two, nearest), {{2, -1, 1, 0}, {-2, -1, 1, 1}}),
           (Floats{2, 31}));

  cudaTextureDesc smooth = sampling(cudaFilterModeLinear, cudaAddressModeClamp, true);
  const Points nearEdge{{1, 0.5F, 0.75F}, {0.5F, 0.75F, 1}};
  CHECK_EQ(fetch(Fetch::Cube, makeTexture(cube, smooth), nearEdge), (Floats{0, 17}));
  // Texels 0, 17 and 11 meet at the corner (1, 1, 1).
  smooth.seamlessCubemap = 1;
  const auto seamless = makeTexture(cube, smooth);
  CHECK_EQ(fetch(Fetch::Cube, seamless, nearEdge), (Floats{17 * 0.25F, (17 * 0.75F) + (11 * 0.25F)}));
  checkNear(fetch(Fetch::Cube, seamless, {{1, 1, 1}}), {28.0F / 3}, 0.1F);
}

TEST_CASE(mipmaps) {
  const cudaResourceDesc mipmap = makeMipmap({16, 4});
  cudaArray_t level = nullptr;
  CHECK_EQ(cudaGetMipmappedArrayLevel(&level, mipmap.res.mipmap.mipmap, 5), cudaErrorInvalidValue);
  const Points levels = atLevels({-1, 0.25F, 1.75F, 3, 9});
  CHECK_EQ(fetch(Fetch::Lod, makeTexture(mipmap, mipSampling(cudaFilterModePoint)), levels),
           (Floats{0, 0, 20, 30, 40}));
  cudaTextureDesc how = mipSampling(cudaFilterModeLinear);
  const auto texture = makeTexture(mipmap, how);
  CHECK_EQ(fetch(Fetch::Lod, texture, levels), (Floats{0, 2.5F, 17.5F, 30, 40}));
  CHECK_EQ(fetch(Fetch::D2, texture, {{}}), Floats{0});
  // The longer gradient, in texels, gives the level.
  checkNear(fetch(Fetch::Grad, texture, {{0, 0, 0.25F, 0.25F}, {0, 0, 0, 2}, {}}), {20, 30, 0}, 0.5F);
  checkNear(
      fetch(Fetch::CubeGrad, makeTexture(makeMipmap({16, 16, 6}, cudaArrayCubemap), how), {{2, 0, 0, 1}}),
      {20}, 0.5F);

  how.minMipmapLevelClamp = 1;
  how.maxMipmapLevelClamp = 2.5F;
  CHECK_EQ(fetch(Fetch::Lod, makeTexture(mipmap, how), levels), (Floats{10, 10, 17.5F, 25, 25}));
  const cudaResourceViewDesc view{cudaResViewFormatFloat1, 16, 4, 0, 1, 3};
  CHECK_EQ(fetch(Fetch::Lod, makeTexture(mipmap, how, &view), levels), (Floats{20, 20, 27.5F, 30, 30}));
  how.mipmapLevelBias = 1;
  checkNear(fetch(Fetch::Grad, makeTexture(mipmap, how), {{0, 0, 0.125F, 0}}), {20}, 0.5F);

  const DeviceArray<int> out(6);
  query<<<1, 1>>>(
      texture, makeSurface(makeArray(counting(30), {5, 2, 3}, cudaArrayLayered | cudaArraySurfaceLoadStore)),
      out.get());
  CHECK_EQ(out.toHost(), (std::vector{16, 4, 4, 5, 5, 3}));
  CHECK_OK(cudaFreeMipmappedArray(mipmap.res.mipmap.mipmap));
}

TEST_CASE(gatherOffsetsAndOtherForms) {
  std::vector<float2> texels;
  for (const float value : counting(16)) texels.push_back({value, -value});
  const auto texture = makeTexture(resourceOf(makeArray(texels, {4, 4}, cudaArrayTextureGather)));
  CHECK_EQ(fetch(Fetch::Gather, texture, {{1, 1, 0, 0}, {2, 1, 0, 1}}, 4),
           (Floats{4, 5, 1, 0, -5, -6, -2, -1}));
  // The guide's example: the fraction rounds up to the next pair of texels.
  CHECK_EQ(fetch(Fetch::Gather, texture, {{2.49805F, 1}}, 4), (Floats{6, 7, 3, 2}));
  CHECK_EQ(fetch(Fetch::Offset, texture, {{2, 0}, {0, 3}}), (Floats{9, 12}));
  CHECK_EQ(fetch(Fetch::Integer, texture, {{3, 2}}, 2), (Floats{11, -11}));
  CHECK_EQ(fetch(Fetch::Half, texture, {{3, 2}}, 2), (Floats{11, -11}));
}

TEST_CASE(linearAndPitchedMemory) {
  const DeviceArray<int> first({1, 2, 3, 4});
  const DeviceArray<int> second({10, 20, 30, 40});
  const auto one = makeTexture(bufferOf(first.get(), 12));
  CHECK_EQ(fetchBuffers({one}, -1, 5), (std::vector{0, 1, 2, 3, 0}));
  CHECK_EQ(fetchBuffers({one, makeTexture(bufferOf(second.get(), 16))}, 0, 4), (std::vector{1, 20, 3, 40}));

  const DeviceArray<float> rows(counting(32));
  cudaResourceDesc pitched{cudaResourceTypePitch2D};
  pitched.res.pitch2D = {rows.get(), cudaCreateChannelDesc<float>(), 3, 4, 32};
  const auto texture = makeTexture(pitched, sampling(cudaFilterModeLinear, cudaAddressModeWrap, true));
  CHECK_EQ(fetch(Fetch::D2, texture, {{0.5F, 0.375F}, {1, 0.125F}, {0.5F, 0}}), (Floats{9, 1, 13}));

  cudaResourceDesc resource{};
  cudaTextureDesc how{};
  CHECK_OK(cudaGetTextureObjectResourceDesc(&resource, texture));
  CHECK_OK(cudaGetTextureObjectTextureDesc(&how, texture));
  CHECK(resource.res.pitch2D.devPtr == rows.get() && resource.res.pitch2D.pitchInBytes == 32);
  CHECK(resource.res.pitch2D.desc.x == 32 && resource.res.pitch2D.desc.f == cudaChannelFormatKindFloat);
  CHECK(how.normalizedCoords == 1 && how.filterMode == cudaFilterModeLinear &&
        how.readMode == cudaReadModeElementType);
}

TEST_CASE(arrayCopies) {
  cudaArray_t array = makeArray(counting(12), {4, 3});
  const Floats fresh = counting(7, 100);
  CHECK_OK(cudaMemcpy2DToArray(array, 4, 1, fresh.data(), 12, 8, 2, cudaMemcpyHostToDevice));
  CHECK_EQ(rowsOf<float>(array, 4, 3), (Floats{0, 1, 2, 3, 4, 100, 101, 7, 8, 103, 104, 11}));
  CHECK_OK(cudaMemcpyToArray(array, 8, 0, fresh.data(), 28, cudaMemcpyDefault));
  CHECK_EQ(rowsOf<float>(array, 4, 3), (Floats{0, 1, 100, 101, 102, 103, 104, 105, 106, 103, 104, 11}));
  cudaArray_t other = makeArray(Floats(6), {3, 2});
  CHECK_OK(cudaMemcpyArrayToArray(other, 4, 0, array, 12, 0, 20));
  CHECK_OK(cudaMemcpy2DArrayToArray(other, 0, 0, array, 12, 2, 4, 1));
  CHECK_EQ(rowsOf<float>(other, 3, 2), (Floats{11, 101, 102, 103, 104, 105}));

  CHECK_EQ(cudaMemcpy2DToArray(array, 8, 0, fresh.data(), 12, 12, 1, cudaMemcpyHostToDevice),
           cudaErrorInvalidValue);
  CHECK_EQ(cudaMemcpy2DToArray(array, 0, 0, fresh.data(), 4, 8, 2, cudaMemcpyHostToDevice),
           cudaErrorInvalidPitchValue);
  CHECK_EQ(cudaMemcpyToArray(array, 0, 2, fresh.data(), 20, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
}

TEST_CASE(driverApi) {
  CHECK_OK(cudaFree(nullptr));
  const CUDA_ARRAY_DESCRIPTOR shape{4, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1};
  CUDA_RESOURCE_DESC resource{CU_RESOURCE_TYPE_ARRAY};
  CUarray& array = resource.res.array.hArray;
  CHECK_OK(cuArrayCreate(&array, &shape));
  std::vector<unsigned char> bytes{0, 51, 102, 255};
  CHECK_OK(cuMemcpyHtoA(array, 0, bytes.data(), 4));
  CHECK_OK(cuMemcpyAtoA(array, 0, array, 3, 1));
  CHECK_OK(cuMemcpyAtoH(bytes.data(), array, 0, 2));
  CHECK_EQ(bytes, (std::vector<unsigned char>{255, 51, 102, 255}));
  // Unless it is told otherwise, the driver reads integers as floats.
  const CUDA_TEXTURE_DESC how{};
  CUtexObject texture = 0;
  CHECK_OK(cuTexObjectCreate(&texture, &resource, &how, nullptr));
  checkNear(fetch(Fetch::D1, texture, {{0}, {2}}), {1, 0.4F}, 1e-7);
  CHECK_OK(cuTexObjectDestroy(texture));
  CHECK_OK(cuArrayDestroy(array));
  const CUDA_ARRAY_DESCRIPTOR threeChannels{4, 0, CU_AD_FORMAT_FLOAT, 3};
  CHECK_EQ(cuArrayCreate(&array, &threeChannels), CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE(refusals) {
  cudaArray_t array = nullptr;
  const auto allocate = [&](cudaExtent size, unsigned flags,
                            cudaChannelFormatDesc channels = cudaCreateChannelDesc<int>()) {
    return cudaMalloc3DArray(&array, &channels, size, flags);
  };
  CHECK_EQ(allocate({4, 4}, 0, {32, 32, 32, 0, cudaChannelFormatKindFloat}),
           cudaErrorInvalidChannelDescriptor);
  CHECK_EQ(allocate({4, 4}, 0, {8, 0, 0, 0, cudaChannelFormatKindFloat}), cudaErrorInvalidChannelDescriptor);
  CHECK_EQ(allocate({4, 0, 4}, 0), cudaErrorInvalidValue);
  CHECK_EQ(allocate({1 << 20, 1}, 0), cudaErrorInvalidValue);
  CHECK_EQ(allocate({4, 2, 6}, cudaArrayCubemap), cudaErrorInvalidValue);
  CHECK_EQ(allocate({4, 4, 4}, cudaArrayTextureGather), cudaErrorInvalidValue);

  CHECK_OK(allocate({4, 4}, 0));
  const auto create = [](const cudaResourceDesc& resource, const cudaTextureDesc& how = sampling(),
                         const cudaResourceViewDesc* view = nullptr) {
    cudaTextureObject_t texture = 0;
    return cudaCreateTextureObject(&texture, &resource, &how, view);
  };
  CHECK_EQ(create(resourceOf(array), sampling(cudaFilterModeLinear)), cudaErrorInvalidFilterSetting);
  const cudaResourceViewDesc wider{cudaResViewFormatFloat1, 8, 4};
  CHECK_EQ(create(resourceOf(array), sampling(), &wider), cudaErrorInvalidValue);
  const DeviceArray<int> memory(64);
  CHECK_EQ(create(bufferOf(memory.get() + 1, 16)), cudaErrorInvalidValue);
  cudaResourceDesc pitched{cudaResourceTypePitch2D};
  pitched.res.pitch2D = {memory.get(), cudaCreateChannelDesc<int>(), 3, 2, 12};
  CHECK_EQ(create(pitched), cudaErrorInvalidValue);
}

TEST_CASE(arraysCountAgainstMemory) {
  if (!isNogpu()) return;
  const auto freeBytes = [] {
    size_t bytes = 0;
    size_t total = 0;
    CHECK_OK(cudaMemGetInfo(&bytes, &total));
    return bytes;
  };
  const size_t before = freeBytes();
  const cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>();
  cudaArray_t array = nullptr;
  CHECK_OK(cudaMallocArray(&array, &channels, 4096, 4096));
  const auto texture = makeTexture(resourceOf(array));
  CHECK(before - freeBytes() >= 4096 * 4096 * sizeof(float));
  CHECK_OK(cudaFreeArray(array));
  CHECK_EQ(freeBytes(), before);
  CHECK_EQ(cudaFreeArray(array), cudaErrorInvalidResourceHandle);
  const DeviceArray<float4> point(1);
  fetchAll<<<1, 64>>>(Fetch::D2, texture, point.get(), 1);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(destroyedTextureServesOnlyEarlierKernels) {
  if (!isNogpu()) return;
  const auto texture = makeTexture(resourceOf(makeArray(Floats{5}, {1})));
  const DeviceArray<float4> point(1);
  CHECK_OK(cudaLaunchHostFunc(nullptr, [](void*) { usleep(20000); }, nullptr));
  fetchAll<<<1, 64>>>(Fetch::D1, texture, point.get(), 1);
  CHECK_OK(cudaDestroyTextureObject(texture));
  CHECK_EQ(point.toHost()[0].x, 5.0F);
  CHECK_EQ(cudaDestroyTextureObject(texture), cudaErrorInvalidValue);
  fetchAll<<<1, 64>>>(Fetch::D1, texture + 1, point.get(), 1);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
