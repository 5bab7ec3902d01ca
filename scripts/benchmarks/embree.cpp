// The benchmark's driver for Embree 3, parallelized with OpenMP. It is not part of the package.
#include <embree3/rtcore.h>

#include <algorithm>
#include <cmath>
#include <cstring>

static RTCDevice device = rtcNewDevice(nullptr);

static void initialize_query(RTCRayHit &query, const float *origin, const float *direction) {
  query.ray = {origin[0], origin[1], origin[2], 0, direction[0], direction[1], direction[2], 0, INFINITY, ~0u, 0, 0};
  query.hit.geomID = query.hit.primID = RTC_INVALID_GEOMETRY_ID;
}

extern "C" {

RTCScene build_scene(const float *vertices, int vertex_count, const unsigned *faces, int face_count) {
  RTCScene scene = rtcNewScene(device);
  RTCGeometry mesh = rtcNewGeometry(device, RTC_GEOMETRY_TYPE_TRIANGLE);
  rtcSetSharedGeometryBuffer(mesh, RTC_BUFFER_TYPE_VERTEX, 0, RTC_FORMAT_FLOAT3, vertices, 0, 12, vertex_count);
  rtcSetSharedGeometryBuffer(mesh, RTC_BUFFER_TYPE_INDEX, 0, RTC_FORMAT_UINT3, faces, 0, 12, face_count);
  rtcCommitGeometry(mesh);
  rtcAttachGeometry(scene, mesh);
  rtcReleaseGeometry(mesh);
  rtcCommitScene(scene);
  return scene;
}

void release_scene(RTCScene scene) { rtcReleaseScene(scene); }

// Traces single rays, or incoherent streams of 64 rays. The benchmark reports the faster mode.
void intersect_rays(RTCScene scene, const float *origins, const float *directions, int ray_count, int use_streams,
                    float *t, int *primitive, float *uv) {
#pragma omp parallel for schedule(dynamic, 4)
  for (int first = 0; first < ray_count; first += 64) {
    RTCIntersectContext context;
    rtcInitIntersectContext(&context);
    RTCRayHit queries[64];
    int size = std::min(64, ray_count - first);
    for (int k = 0; k < size; k++)
      initialize_query(queries[k], origins + 3 * (first + k), directions + 3 * (first + k));
    if (use_streams) rtcIntersect1M(scene, &context, queries, size, sizeof(RTCRayHit));
    else for (int k = 0; k < size; k++) rtcIntersect1(scene, &context, queries + k);
    for (int k = 0; k < size; k++) {
      t[first + k] = queries[k].ray.tfar;
      primitive[first + k] = queries[k].hit.primID;
      uv[2 * (first + k)] = queries[k].hit.u;
      uv[2 * (first + k) + 1] = queries[k].hit.v;
    }
  }
}

// Traces camera rays as coherent streams of 8 x 8 pixels in Morton order.
// The direction of pixel (x, y) is matrix * (x, y, 1).
void render_depth(RTCScene scene, const float *eye, const float *matrix, int image_size, float *t, int *primitive) {
#pragma omp parallel for schedule(dynamic, 16)
  for (int tile = 0; tile < image_size * image_size / 64; tile++) {
    RTCIntersectContext context;
    rtcInitIntersectContext(&context);
    context.flags = RTC_INTERSECT_CONTEXT_FLAG_COHERENT;
    RTCRayHit queries[64];
    int pixels[64];
    for (int k = 0; k < 64; k++) {
      int x = tile % (image_size / 8) * 8 + (k & 1) + (k >> 1 & 2) + (k >> 2 & 4);
      int y = tile / (image_size / 8) * 8 + (k >> 1 & 1) + (k >> 2 & 2) + (k >> 3 & 4);
      float direction[3];
      for (int row = 0; row < 3; row++)
        direction[row] = matrix[3 * row] * x + matrix[3 * row + 1] * y + matrix[3 * row + 2];
      initialize_query(queries[k], eye, direction);
      pixels[k] = y * image_size + x;
    }
    rtcIntersect1M(scene, &context, queries, 64, sizeof(RTCRayHit));
    for (int k = 0; k < 64; k++) {
      t[pixels[k]] = queries[k].ray.tfar;
      primitive[pixels[k]] = queries[k].hit.primID;
    }
  }
}
}
