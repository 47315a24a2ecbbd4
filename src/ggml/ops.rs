//! ggml's stock ops, as methods of a [`Node`].

use std::ptr::null_mut;

use super::{DType, Node, sys};

/// Calls the ggml function that makes a new node from `$node`.
macro_rules! op {
    ($function:ident($node:expr $(, $argument:expr)*)) => {{
        let node: Node = $node;
        // SAFETY: the nodes belong to one live context, and ggml checks their shapes.
        node.context.node(unsafe { sys::$function(node.context.raw, node.raw $(, $argument)*) })
    }};
}

impl Node<'_> {
    pub fn add(self, other: Self) -> Self {
        op!(ggml_add(self, self.operand(other)))
    }

    pub fn mul(self, other: Self) -> Self {
        op!(ggml_mul(self, self.operand(other)))
    }

    pub fn mul_mat(self, x: Self) -> Self {
        op!(ggml_mul_mat(self, self.operand(x))).summed_in_f32()
    }

    /// A GPU would otherwise sum in F16, which Qwen3's activations overflow.
    fn summed_in_f32(self) -> Self {
        // SAFETY: it only sets a parameter of a live product or attention.
        unsafe { sys::ggml_prec_set_acc(self.raw, sys::GGML_PREC_F32) };
        self
    }

    pub fn soft_max(self, mask: Option<Self>, scale: f32) -> Self {
        op!(ggml_soft_max_ext(self, mask.map_or(null_mut(), |mask| self.operand(mask)), scale, 0.0))
    }

    /// The column of each row's largest value, as F32. A row without a number gives any of the first two.
    pub fn argmax(self) -> Self {
        // A GPU says -1 for such a row, which must not be looked up.
        op!(ggml_abs(op!(ggml_argmax(self)).cast(DType::F32)))
    }

    /// Whole numbers as indices.
    pub fn to_indices(self) -> Self {
        op!(ggml_cast(self, sys::GGML_TYPE_I32))
    }

    /// A row of the numbers from 0 on, as long as this node's rows.
    pub fn column_numbers(self) -> Self {
        // SAFETY: the context is alive, and a node has at least one column.
        self.context.node(unsafe { sys::ggml_arange(self.context.raw, 0.0, self.tensor().ne[0] as f32, 1.0) })
    }

    pub fn scale(self, factor: f32) -> Self {
        op!(ggml_scale(self, factor))
    }

    pub fn tanh(self) -> Self {
        op!(ggml_tanh(self))
    }

    pub fn gelu_erf(self) -> Self {
        op!(ggml_gelu_erf(self))
    }

    pub fn relu(self) -> Self {
        op!(ggml_relu(self))
    }

    pub fn sigmoid(self) -> Self {
        op!(ggml_sigmoid(self))
    }

    pub fn silu(self) -> Self {
        op!(ggml_silu(self))
    }

    pub fn norm(self, eps: f32) -> Self {
        op!(ggml_norm(self, eps))
    }

    pub fn rms_norm(self, eps: f32) -> Self {
        op!(ggml_rms_norm(self, eps))
    }

    pub fn group_norm(self, groups: usize, eps: f32) -> Self {
        op!(ggml_group_norm(self, groups as i32, eps))
    }

    /// Rotates the first `dims` values of each head, in neighbouring pairs or across the halves.
    pub fn rope(self, positions: Self, dims: usize, theta: f32, interleaved: bool) -> Self {
        let mode = if interleaved { sys::GGML_ROPE_TYPE_NORMAL } else { sys::GGML_ROPE_TYPE_NEOX } as i32;
        op!(ggml_rope_ext(
            self,
            self.operand(positions),
            null_mut(),
            dims as i32,
            mode,
            0,
            theta,
            1.0,
            0.0,
            1.0,
            0.0,
            0.0
        ))
    }

    pub fn flash_attention(self, keys: Self, values: Self, mask: Option<Self>, scale: f32) -> Self {
        let mask = mask.map_or(null_mut(), |mask| self.operand(mask));
        op!(ggml_flash_attn_ext(self, self.operand(keys), self.operand(values), mask, scale, 0.0, 0.0))
            .summed_in_f32()
    }

    /// The F32 windows of `signal` that this convolution kernel sees.
    pub fn im2col(self, signal: Self, stride: usize, padding: usize) -> Self {
        op!(ggml_im2col(
            self,
            self.operand(signal),
            stride as i32,
            0,
            padding as i32,
            0,
            1,
            0,
            false,
            sys::GGML_TYPE_F32
        ))
    }

    /// The same for an image with one channel. The stride and the padding are for each of its two axes.
    pub fn im2col_2d(self, image: Self, stride: [usize; 2], padding: [usize; 2]) -> Self {
        let [s0, s1] = stride.map(|n| n as i32);
        let [p0, p1] = padding.map(|n| n as i32);
        op!(ggml_im2col(self, self.operand(image), s0, s1, p0, p1, 1, 1, true, sys::GGML_TYPE_F32))
    }

    pub fn get_rows(self, indices: Self) -> Self {
        op!(ggml_get_rows(self, self.operand(indices)))
    }

    pub fn set_rows(self, rows: Self, indices: Self) -> Self {
        op!(ggml_set_rows(self, self.operand(rows), self.operand(indices)))
    }

    pub fn concat(self, other: Self, axis: usize) -> Self {
        op!(ggml_concat(self, self.operand(other), axis as i32))
    }

    /// Appends `count` zeros to the fastest axis.
    pub fn pad(self, count: usize) -> Self {
        if count == 0 { self } else { op!(ggml_pad(self, count as i32, 0, 0, 0)) }
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.tensor().type_ == dtype.raw() { self } else { op!(ggml_cast(self, dtype.raw())) }
    }

    pub fn transposed(self) -> Self {
        op!(ggml_cont(op!(ggml_transpose(self))))
    }

    /// A view with the second and third axes swapped.
    pub fn swap_outer_axes(self) -> Self {
        op!(ggml_permute(self, 0, 2, 1, 3))
    }

    pub fn reshape(self, size: [usize; 3]) -> Self {
        let [a, b, c] = size.map(|n| n as i64);
        op!(ggml_reshape_3d(self, a, b, c))
    }

    pub fn reshape_4d(self, size: [usize; 4]) -> Self {
        let [a, b, c, d] = size.map(|n| n as i64);
        op!(ggml_reshape_4d(self, a, b, c, d))
    }

    /// A view of a matrix whose rows are `heads` of `dim` values: `count` runs of so many `rows`, one every `stride`.
    pub fn runs_by_head(self, [dim, heads]: [usize; 2], rows: usize, count: usize, stride: usize) -> Self {
        let [value, row, ..] = self.tensor().nb;
        let [a, b, c, d] = [dim, rows, heads, count].map(|n| n as i64);
        op!(ggml_view_4d(self, a, b, c, d, row, dim * value, stride * row, 0))
    }

    /// A view of `size` values that starts at the index `start`.
    pub fn view(self, start: [usize; 3], size: [usize; 3]) -> Self {
        let strides = self.tensor().nb;
        let [a, b, c] = size.map(|n| n as i64);
        let offset = start.iter().zip(strides).map(|(index, stride)| index * stride).sum();
        op!(ggml_view_3d(self, a, b, c, strides[1], strides[2], offset))
    }

    /// Of `n` rows of `2n - 1` columns, a view of `n` columns that start one further left in each row.
    pub fn skewed(self) -> Self {
        let [_, rows, heads, _] = self.tensor().ne;
        let [value, row, head, _] = self.tensor().nb;
        op!(ggml_view_3d(self, rows, rows, heads, row - value, head, (rows as usize - 1) * value))
    }

    /// A dense copy of a view, as a matrix.
    pub fn dense(self, [width, rows]: [usize; 2]) -> Self {
        op!(ggml_cont_2d(self, width as i64, rows as i64))
    }
}
