// cuBLAS's general product, from its manual: `C = alpha op(A) op(B) + beta C`, with matrices stored by column.

#include "matrix.h"

enum Status { SUCCESS = 0, ALLOC_FAILED = 3, EXECUTION_FAILED = 13 };
enum Math { DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };
enum Type { R_32F = 0, R_64F = 1, R_16F = 2 };
enum Compute { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32F_FAST_TF32 = 77 };

struct Blas {
  Device* stream = nullptr;
  bool has_workspace = false;
  int math = 0;
};

namespace {

// `op(matrix)`, for each of a batch.
struct Matrices {
  Address first;
  bool transposed;
  long rows, columns, leading, stride;

  long offset(long item, long row, long column) const {
    return item * stride + (transposed ? column + row * leading : row + column * leading);
  }

  template <class S> S& at(long item, long row, long column) const {
    return reinterpret_cast<S*>(first)[offset(item, row, column)];
  }

  void check(const Call& call, long batch, Number number) const {
    require(leading >= std::max(1L, transposed ? columns : rows), "a leading dimension has its least");
    require(first % size_of(number) == 0 && stride >= 0, "a matrix must be aligned");
    require_memory(call, first, (offset(batch - 1, rows - 1, columns - 1) + 1) * size_of(number));
  }

  Matrices part(long first_row, long first_column, long height, long width, Number number) const {
    return {first + offset(0, first_row, first_column) * size_of(number), transposed, height, width, leading, stride};
  }

  // The transpose, by row.
  template <class S, class N> std::vector<N> gathered(long item, bool tf32) const {
    std::vector<N> values(rows * columns);
    for (long column = 0; column < columns; ++column) {
      for (long row = 0; row < rows; ++row) values[column * rows + row] = as_factor<N>(at<S>(item, row, column), tf32);
    }
    return values;
  }
};

template <class S, class N> void multiply(Matrices a, Matrices b, Matrices c, long item, N alpha, N beta, bool tf32) {
  const auto sums = product(b.gathered<S, N>(item, tf32), a.gathered<S, N>(item, tf32), c.columns, a.columns, c.rows);
  for (long column = 0; column < c.columns; ++column) {
    for (long row = 0; row < c.rows; ++row) {
      S& result = c.at<S>(item, row, column);
      result = alpha * sums[column * c.rows + row] + (beta == 0 ? 0 : beta * N(result));
    }
  }
}

}  // namespace

API const char* cublasGetStatusString(int) { return "a simulated failure"; }
API int cublasSetStream_v2(Blas* handle, Device* stream) { return *handle = {stream, false, handle->math}, SUCCESS; }
API int cublasSetMathMode(Blas* handle, int math) { return handle->math = math, SUCCESS; }

API int cublasCreate_v2(Blas** handle) {
  const Call call;
  require_not_recording(call);
  return lacks_room(call, __func__) ? ALLOC_FAILED : (*handle = new Blas, SUCCESS);
}

API int cublasSetWorkspace_v2(Blas* handle, Address workspace, std::size_t bytes) {
  require_memory(Call(), workspace, bytes);
  require(workspace % 256 == 0, "a workspace must be aligned");
  return handle->has_workspace = true, SUCCESS;
}

API int cublasGemmStridedBatchedEx(Blas* handle, int op_a, int op_b, int m, int n, int k, const void* alpha_at,
                                   Address of_a, Type type, int lda, long long stride_a, Address of_b, Type type_b, int ldb,
                                   long long stride_b, const void* beta_at, Address of_c, Type type_c, int ldc,
                                   long long stride_c, int batch, Compute compute, int) {
  const Call call;
  const bool tf32 = compute == COMPUTE_32F_FAST_TF32;
  require(m > 0 && n > 0 && k > 0 && batch > 0 && handle->has_workspace, "only such products are simulated");
  require(type == type_b && type == type_c, "the matrices share a type");
  require(type == R_64F ? compute == COMPUTE_64F : compute == COMPUTE_32F || (tf32 && type == R_32F),
          "the type of the sums must suit the matrices'");
  const Number number = type == R_16F ? Number::HALF : type == R_32F ? Number::FLOAT : Number::DOUBLE;
  const Matrices a{of_a, op_a != 0, m, k, lda, stride_a}, b{of_b, op_b != 0, k, n, ldb, stride_b};
  const Matrices c{of_c, false, m, n, ldc, stride_c};
  for (const Matrices& matrices : {a, b, c}) matrices.check(call, batch, number);
  const double alpha = factor_at(alpha_at, number), beta = factor_at(beta_at, number);
  if (lacks_room(call, __func__)) return EXECUTION_FAILED;
  // Unless that is forbidden, it may split a sum and add the parts up in the type of C.
  const long split = number == Number::HALF && !(handle->math & DISALLOW_REDUCED_PRECISION_REDUCTION) ? (k + 1) / 2 : k;
  enqueue(call, handle->stream, [=] {
    with_types(number, [&](auto stored, auto summed) {
      for (int item = 0; item < batch; ++item) {
        for (long start = 0; start < k; start += split) {
          const long depth = std::min(split, k - start);
          const Matrices left = a.part(0, start, m, depth, number), right = b.part(start, 0, depth, n, number);
          multiply<decltype(stored), decltype(summed)>(left, right, c, item, alpha, start == 0 ? beta : 1, tf32);
        }
      }
    });
  });
  return SUCCESS;
}

API int cublasGemmEx(Blas* handle, int op_a, int op_b, int m, int n, int k, const void* alpha, Address a, Type type_a,
                     int lda, Address b, Type type_b, int ldb, const void* beta, Address c, Type type_c, int ldc,
                     Compute compute, int algorithm) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c,
                                    type_c, ldc, 0, 1, compute, algorithm);
}
