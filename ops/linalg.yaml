# Linear algebra. A matrix lies on the last two axes, and any axes ahead of those are a batch.

# Linear systems

- op : solve
  doc : The solution of `x @ out = y`. y holds vectors if it has one axis, or the shape of x without its last.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : SolveInferMeta
  kernel :
    func : solve
  backward : solve_grad
  amp : float32

- backward_op : solve_grad
  forward : solve (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : solve_grad(x, y, out, out_grad, x_grad)
  no_need_buffer : y

- op : triangular_solve
  doc : >
    The solution of `x @ out = y`, or that for x's transpose, reading one triangle of x. With `unitriangular`, its
    diagonal is taken to hold ones.
  args : (Tensor x, Tensor y, bool upper = true, bool transpose = false, bool unitriangular = false)
  output : Tensor(out)
  infer_meta :
    func : TriangularSolveInferMeta
    param : [x, y]
  kernel :
    func : triangular_solve
  backward : triangular_solve_grad
  function : triangular_solve
  amp : float32

- backward_op : triangular_solve_grad
  forward : triangular_solve (Tensor x, Tensor y, bool upper, bool transpose, bool unitriangular) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad, bool upper, bool transpose, bool unitriangular)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : triangular_solve_grad(x, out, out_grad, upper, transpose, unitriangular, x_grad)

- op : cholesky_solve
  doc : The solution of `a @ out = x`, where y is the Cholesky factor of a.
  args : (Tensor x, Tensor y, bool upper = false)
  output : Tensor(out)
  composite : cholesky_solve(x, y, upper)
  method : cholesky_solve
  amp : float32

- op : lu_solve
  doc : The solution of `a @ out = b`, from what `lu` gives for a. "T" solves for its transpose, and "C" its adjoint.
  args : (Tensor b, Tensor lu, Tensor pivots, str trans = "N")
  require : trans in {"N", "T", "C"}
  output : Tensor(out)
  composite : lu_solve(b, lu, pivots, trans)
  function : lu_solve
  amp : float32
  samples :
    - {b : [2, 3], lu : {shape : [2, 2], values : [4, 1, 0.5, 3]},
      pivots : {shape : [2], values : [2, 2], dtype : int32}}

- op : inverse
  doc : The inverse of each matrix. A singular one is an error.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : SquareMatrixInferMeta
  kernel :
    func : inverse
  backward : inverse_grad
  method : inverse
  amp : float32

- backward_op : inverse_grad
  forward : inverse (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  composite : inverse_grad(out, out_grad)

- op : lstsq
  doc : >
    The shortest solution that minimises the norm of `x @ solution - y`, by the LAPACK routine `driver`. Singular values
    below `rcond` times the largest count as zero. A result that the driver does not give is empty, and so are the
    squared residuals unless x is taller than wide.
  args : (Tensor x, Tensor y, Scalar rcond = 0.0, str driver = "gels")
  require : driver in {"gels", "gelsy", "gelsd", "gelss"}
  output : Tensor(solution), Tensor(residuals), Tensor(rank), Tensor(singular_values)
  infer_meta :
    func : LstsqInferMeta
  kernel :
    func : lstsq
  backward : lstsq_grad
  amp : float32

- backward_op : lstsq_grad
  forward : lstsq (Tensor x, Tensor y, Scalar rcond, str driver) -> Tensor(out), Tensor(residuals), Tensor(rank), Tensor(s)
  args : (Tensor x, Tensor y, Tensor out, Tensor out_grad, Tensor residuals_grad, Tensor s_grad, Scalar rcond, str driver)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : lstsq_grad(x, y, out, out_grad, residuals_grad, s_grad, rcond, driver)
  optional : residuals_grad, s_grad

# Factorisations

- op : cholesky
  doc : The lower triangle l with `l @ l.mT.conj() == x`, or its adjoint if `upper`. It reads only that triangle of x.
  args : (Tensor x, bool upper = false)
  output : Tensor(out)
  infer_meta :
    func : SquareMatrixInferMeta
    param : [x]
  kernel :
    func : cholesky
  backward : cholesky_grad
  method : cholesky
  amp : float32
  samples :
    - {x : {shape : [2, 2], values : [4, 1, 1, 3]}}

- backward_op : cholesky_grad
  forward : cholesky (Tensor x, bool upper) -> Tensor(out)
  args : (Tensor out, Tensor out_grad, bool upper)
  output : Tensor(x_grad)
  composite : cholesky_grad(out, out_grad, upper)

- op : qr
  doc : >
    q with orthonormal columns and an upper triangle r, whose product is x. The mode "complete" makes q square, and "r"
    leaves it empty.
  args : (Tensor x, str mode = "reduced")
  require : mode in {"reduced", "complete", "r"}
  output : Tensor(q), Tensor(r)
  infer_meta :
    func : QrInferMeta
  kernel :
    func : qr
  backward : qr_grad
  amp : float32

- backward_op : qr_grad
  forward : qr (Tensor x, str mode) -> Tensor(q), Tensor(r)
  args : (Tensor x, Tensor q, Tensor r, Tensor q_grad, Tensor r_grad, str mode)
  output : Tensor(x_grad)
  composite : qr_grad(x, q, r, q_grad, r_grad, mode)

- op : lu
  doc : >
    The LU factors in one matrix, the row that each row was swapped with, and the first pivot that is zero, or else 0.
    Rows and pivots count from 1.
  args : (Tensor x, bool pivot = true)
  output : Tensor(out), Tensor(pivots), Tensor(infos)
  infer_meta :
    func : LUInferMeta
    param : [x, pivot]
  kernel :
    func : lu
    param : [x]
  inplace : (x -> out)
  backward : lu_grad
  amp : float32

- backward_op : lu_grad
  forward : lu (Tensor x, bool pivot) -> Tensor(out), Tensor(pivots), Tensor(infos)
  args : (Tensor out, Tensor pivots, Tensor out_grad)
  output : Tensor(x_grad)
  composite : lu_grad(out, pivots, out_grad)

- op : lu_unpack
  doc : The matrices p, l and u, whose product is what `lu` has packed into x and the pivots y. Those left out are empty.
  args : (Tensor x, Tensor y, bool unpack_ludata = true, bool unpack_pivots = true)
  output : Tensor(pmat), Tensor(l), Tensor(u)
  composite : lu_unpack(x, y, unpack_ludata, unpack_pivots)
  method : lu_unpack
  amp : float32

- op : swap_rows
  doc : x with each row in turn swapped for the one that its pivot names, counting from 1. `reverse` undoes that.
  args : (Tensor x, Tensor pivots, bool reverse = false)
  output : Tensor(out)
  infer_meta :
    func : SwapRowsInferMeta
    param : [x, pivots]
  kernel :
    func : swap_rows
    data_type : x
  no_gradient : pivots
  adjoint : swap_rows(out_grad, pivots, !reverse)

# Determinants

- op : det
  doc : The determinant of each matrix.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : DetInferMeta
  kernel :
    func : det
  backward : det_grad
  function : det
  amp : float32

- backward_op : det_grad
  forward : det (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : SquareMatrixInferMeta
    param : [x]
  kernel :
    func : det_grad
    param : [x, out_grad]
  composite : det_grad(x, out, out_grad)

- op : slogdet
  doc : The sign of each determinant and the logarithm of its magnitude, stacked on a new first axis.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : SlogdetInferMeta
  kernel :
    func : slogdet
  backward : slogdet_grad
  method : slogdet
  amp : float32

- backward_op : slogdet_grad
  forward : slogdet (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  composite : slogdet_grad(x, out, out_grad)

# Eigenvalues and singular values

- op : eigh
  doc : The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns. It reads one triangle of x.
  args : (Tensor x, str UPLO = "L")
  require : UPLO in {"L", "U"}
  output : Tensor(out_w), Tensor(out_v)
  infer_meta :
    func : EighInferMeta
    param : [x, false]
  kernel :
    func : eigh
  backward : eigh_grad
  function : eigh
  amp : float32

- backward_op : eigh_grad
  forward : eigh (Tensor x, str UPLO) -> Tensor(out_w), Tensor(out_v)
  args : (Tensor out_w, Tensor out_v, Tensor out_w_grad, Tensor out_v_grad)
  output : Tensor(x_grad)
  composite : eigh_grad(out_w, out_v, out_w_grad, out_v_grad)
  optional : out_v_grad

- op : eigvalsh
  doc : As eigh. With `is_test` the eigenvectors are left empty, which is quicker unless a gradient follows.
  args : (Tensor x, str uplo = "L", bool is_test = false)
  require : uplo in {"L", "U"}
  output : Tensor(eigenvalues), Tensor(eigenvectors)
  infer_meta :
    func : EighInferMeta
    param : [x, is_test]
  kernel :
    func : eigh
    param : [x, uplo]
  backward : eigvalsh_grad
  amp : float32

- backward_op : eigvalsh_grad
  forward : eigvalsh (Tensor x, str uplo, bool is_test) -> Tensor(w), Tensor(v)
  args : (Tensor x, Tensor w, Tensor v, Tensor w_grad, Tensor v_grad, str uplo, bool is_test)
  output : Tensor(x_grad)
  composite : eigvalsh_grad(x, w, v, w_grad, v_grad, uplo, is_test)
  optional : v_grad

- op : eig
  doc : The complex eigenvalues of any square matrix, in no set order, and its eigenvectors as columns of length 1.
  args : (Tensor x)
  output : Tensor(out_w), Tensor(out_v)
  infer_meta :
    func : EigInferMeta
  kernel :
    func : eig
  backward : eig_grad
  method : eig
  amp : float32

- backward_op : eig_grad
  forward : eig (Tensor x) -> Tensor(out_w), Tensor(out_v)
  args : (Tensor x, Tensor out_w, Tensor out_v, Tensor out_w_grad, Tensor out_v_grad)
  output : Tensor(x_grad)
  composite : eig_grad(x, out_w, out_v, out_w_grad, out_v_grad)
  optional : out_v_grad
  no_need_buffer : x

- op : eigvals
  doc : The eigenvalues that eig gives, without their gradient.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : EigvalsInferMeta
  kernel :
    func : eigvals
  traits : ForwardOnlyTrait
  amp : float32

- op : svd
  doc : >
    u, the descending singular values s, and vh, such that x is `u @ diag(s) @ vh`. With `full_matrices`, u and vh are
    filled out to be square.
  args : (Tensor x, bool full_matrices = false)
  output : Tensor(u), Tensor(s), Tensor(vh)
  infer_meta :
    func : SvdInferMeta
  kernel :
    func : svd
  backward : svd_grad
  function : svd
  amp : float32

- backward_op : svd_grad
  forward : svd (Tensor x, bool full_matrices) -> Tensor(u), Tensor(s), Tensor(vh)
  args : (Tensor u, Tensor s, Tensor vh, Tensor u_grad, Tensor s_grad, Tensor vh_grad, bool full_matrices)
  output : Tensor(x_grad)
  composite : svd_grad(u, s, vh, u_grad, s_grad, vh_grad, full_matrices)
  optional : u_grad, vh_grad

- op : svdvals
  doc : The singular values, in descending order.
  args : (Tensor x)
  output : Tensor(s)
  infer_meta :
    func : SvdvalsInferMeta
  kernel :
    func : svdvals
  backward : svdvals_grad
  amp : float32

- backward_op : svdvals_grad
  forward : svdvals (Tensor x) -> Tensor(s)
  args : (Tensor x, Tensor s_grad)
  output : Tensor(x_grad)
  composite : svdvals_grad(x, s_grad)

- op : matrix_rank
  doc : How many singular values exceed tol, or by default the largest times the longer side times the dtype's epsilon.
  args : (Tensor x, double tol, bool use_default_tol = true, bool hermitian = false)
  output : Tensor(out)
  infer_meta :
    func : MatrixRankInferMeta
    param : [x, hermitian]
  kernel :
    func : matrix_rank
  traits : ForwardOnlyTrait
  amp : float32

- op : matrix_rank_tol
  doc : As matrix_rank, with tolerances that broadcast against the batch.
  args : (Tensor x, Tensor atol_tensor, bool use_default_tol = true, bool hermitian = false)
  output : Tensor(out)
  infer_meta :
    func : MatrixRankInferMeta
    param : [x, hermitian, atol_tensor]
  kernel :
    func : matrix_rank
    data_type : x
  traits : ForwardOnlyTrait
  amp : float32

- op : matrix_rank_atol_rtol
  doc : >
    How many singular values exceed both atol, and rtol times the largest. An absent rtol is 0 where atol is positive,
    and elsewhere as in matrix_rank.
  args : (Tensor x, Tensor atol, Tensor rtol, bool hermitian = false)
  output : Tensor(out)
  infer_meta :
    func : MatrixRankInferMeta
    param : [x, hermitian, atol, rtol]
  kernel :
    func : matrix_rank_atol_rtol
    data_type : x
  optional : rtol
  traits : ForwardOnlyTrait
  amp : float32

# Functions of a matrix

- op : matrix_power
  doc : The product of n copies of each matrix, or of -n copies of its inverse.
  args : (Tensor x, int n)
  output : Tensor(out)
  composite : matrix_power(x, n)
  method : matrix_power
  amp : float32

- op : matrix_exp
  doc : The matrix exponential. It is NaN for a matrix that is not finite.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : SquareMatrixInferMeta
  kernel :
    func : matrix_exp
  backward : matrix_exp_grad
  amp : float32

- backward_op : matrix_exp_grad
  forward : matrix_exp (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : matrix_exp_grad(x, out_grad)

- op : pinv
  doc : >
    The Moore-Penrose pseudo-inverse, for which singular values up to `rcond` times the largest count as zero. With
    `hermitian` it reads only the lower triangle.
  args : (Tensor x, double rcond = 1e-15, bool hermitian = false)
  output : Tensor(out)
  composite : pinv(x, rcond, hermitian)
  backward : pinv_grad
  method : pinv
  amp : float32

- backward_op : pinv_grad
  forward : pinv (Tensor x, double rcond, bool hermitian) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, double rcond, bool hermitian)
  output : Tensor(x_grad)
  composite : pinv_grad(x, out_grad, rcond, hermitian)

# Products

- op : bmm
  doc : The products of two batches of matrices.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  composite : bmm(x, y)
  method : bmm
  samples :
    - {x : [2, 3, 4], y : [2, 4, 5]}

- op : mv
  doc : A matrix times a vector.
  args : (Tensor x, Tensor vec)
  output : Tensor(out)
  composite : mv(x, vec)
  method : mv

- op : dot
  doc : The sum of the products of two vectors, or of each row of x with that row of y.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : dot
  promote : x, y
  backward : auto
  method : dot

- op : addmm
  doc : The sum `beta * input + alpha * (x @ y)`, for matrices x and y.
  args : (Tensor input, Tensor x, Tensor y, double beta = 1.0, double alpha = 1.0)
  output : Tensor(out)
  composite : addmm(input, x, y, beta, alpha)
  inplace : (input -> out)
  method : addmm

- op : baddbmm
  doc : The sum `beta * input + alpha * (x @ y)`, for batches of matrices x and y.
  args : (Tensor input, Tensor x, Tensor y, double beta = 1.0, double alpha = 1.0)
  output : Tensor(out)
  composite : baddbmm(input, x, y, beta, alpha)
  inplace : (input -> out)
  method : baddbmm
  samples :
    - {input : [2, 3, 5], x : [2, 3, 4], y : [2, 4, 5]}

- op : fused_gemm_epilogue
  doc : The activation of `x @ y + bias`, and if there is one, also its argument. "gelu" is the approximation by tanh.
  args : (Tensor x, Tensor y, Tensor bias, bool trans_x, bool trans_y, str activation)
  require : activation in {"none", "relu", "gelu"}
  output : Tensor(out), Tensor(reserve_space)
  composite : fused_gemm_epilogue(x, y, bias, trans_x, trans_y, activation)
  optional : reserve_space
  samples :
    - {x : [3, 4], y : [4, 5], bias : [5], trans_x : false, trans_y : false, activation : gelu}

- op : trace
  doc : The sum of the elements whose index on `axis2` exceeds that on `axis1` by `offset`.
  args : (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output : Tensor(out)
  kernel :
    func : trace
  backward : auto
  method : trace

- op : einsum
  doc : The sum of products that `equation` names, in Einstein's notation. The other outputs hold empty tensors.
  args : (Tensor[] x, str equation)
  output : Tensor(out), Tensor[](inner_cache){x.size()}, Tensor[](xshape){x.size()}
  kernel :
    func : einsum
  backward : auto
  amp : white
  samples :
    - {x : [[2, 3], [3, 4]], equation : "ij,jk->ik"}

# Distances

- op : cdist
  doc : >
    The p-norm of each row of x minus each row of y. Euclidean ones may come from a matrix product, which is quicker but
    less exact for rows that lie close: by default where there are over 25 rows.
  args : (Tensor x, Tensor y, double p = 2.0, str compute_mode = "use_mm_for_euclid_dist_if_necessary")
  require : >
    p >= 0,
    compute_mode in {"use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"}
  output : Tensor(out)
  kernel :
    func : cdist
  backward : auto
  method : cdist
  amp : black

- op : pdist
  doc : The p-norm of each row of x minus each later row, in one vector.
  args : (Tensor x, double p = 2.0)
  require : p >= 0
  output : Tensor(out)
  kernel :
    func : pdist
  backward : auto
  amp : black

- op : euclidean_pdist
  doc : pdist for p = 2, by a kernel that visits each pair once.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : EuclideanPdistInferMeta
  kernel :
    func : euclidean_pdist
  backward : euclidean_pdist_grad
  amp : black

- backward_op : euclidean_pdist_grad
  forward : euclidean_pdist (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : EuclideanPdistGradInferMeta
  kernel :
    func : euclidean_pdist_grad
  composite : euclidean_pdist_grad(x, out, out_grad)

- op : norm
  doc : x over its Euclidean norm along `axis`, and that norm, with `epsilon` added under the root.
  args : (Tensor x, int axis, float epsilon, bool is_test)
  output : Tensor(out), Tensor(norm)
  kernel :
    func : norm
    param : [x, axis, epsilon]
  backward : auto
  amp : black
