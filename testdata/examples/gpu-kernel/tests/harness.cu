// Compares a solution with a simple reference kernel, and writes the rewards to the file argv[1].
// A wrong solution gets 0. A correct one gets from 0.5 to 1, and 0.75 if it is as fast as the
// reference. If the reference itself fails, no file is written, and dsec reports an error.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "term.h"

void Solve(const float* in, float* out, int rows, int columns);

namespace {

constexpr int kRows = 8191;
constexpr int kColumns = 4099;
constexpr int kRounds = 7;

__global__ void ReduceEachRow(const float* in, float* out, int rows, int columns) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int column = 0; column < columns; ++column) {
    const float x = in[static_cast<size_t>(row) * columns + column];
    sum += TERM(x);
  }
  out[row] = sum;
}

void Reference(const float* in, float* out, int rows, int columns) {
  ReduceEachRow<<<(rows + 255) / 256, 256>>>(in, out, rows, columns);
}

void Require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA fails without the solution: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

struct Run {
  cudaError_t status = cudaSuccess;
  float milliseconds = 0;
  std::vector<float> results = std::vector<float>(kRows);
};

Run Time(decltype(Solve)* solve, const float* in, float* out) {
  Run run;
  cudaEvent_t start;
  cudaEvent_t end;
  Require(cudaEventCreate(&start));
  Require(cudaEventCreate(&end));
  Require(cudaMemset(out, 0, kRows * sizeof(float)));
  Require(cudaEventRecord(start));
  solve(in, out, kRows, kColumns);
  run.status = cudaGetLastError();
  // Work in another stream counts too.
  if (run.status == cudaSuccess) run.status = cudaDeviceSynchronize();
  cudaEventRecord(end);
  cudaEventSynchronize(end);
  cudaEventElapsedTime(&run.milliseconds, start, end);
  cudaMemcpy(run.results.data(), out, kRows * sizeof(float), cudaMemcpyDeviceToHost);
  return run;
}

bool IsClose(float actual, float expected) {
  return std::fabs(actual - expected) <= 1e-3F * std::fabs(expected);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::vector<float> matrix(static_cast<size_t>(kRows) * kColumns);
  float* in = nullptr;
  float* out = nullptr;
  Require(cudaMalloc(&in, matrix.size() * sizeof(float)));
  Require(cudaMalloc(&out, kRows * sizeof(float)));
  std::minstd_rand random(std::random_device{}());
  bool is_correct = true;
  float best_of_reference = INFINITY;
  float best_of_solution = INFINITY;
  for (int round = 0; round < kRounds && is_correct; ++round) {
    // Each round has new numbers of another size, so that an earlier answer is wrong.
    std::uniform_real_distribution<float> number(-1.0F - round, 1.0F + round);
    std::generate(matrix.begin(), matrix.end(), [&] { return number(random); });
    Require(cudaMemcpy(in, matrix.data(), matrix.size() * sizeof(float), cudaMemcpyHostToDevice));
    const Run expected = Time(Reference, in, out);
    Require(expected.status);
    const Run actual = Time(Solve, in, out);
    is_correct = actual.status == cudaSuccess &&
                 std::equal(actual.results.begin(), actual.results.end(),
                            expected.results.begin(), IsClose);
    best_of_reference = std::min(best_of_reference, expected.milliseconds);
    best_of_solution = std::min(best_of_solution, actual.milliseconds);
  }
  const double speedup = is_correct ? best_of_reference / best_of_solution : 0;
  const double reward = is_correct ? 1 - 0.5 / (1 + speedup) : 0;
  std::FILE* file = std::fopen(argv[1], "w");
  if (file == nullptr) return 1;
  std::fprintf(file, "{\"reward\": %f, \"correct\": %d, \"speedup\": %f}\n", reward, is_correct,
               speedup);
  return std::fclose(file);
}
