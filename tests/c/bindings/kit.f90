! Ordinary Fortran of each kind that a binding must get right. kit.idl calls it.
module kit
  use, intrinsic :: iso_c_binding, only: c_char, c_null_char, c_double
  implicit none
  private
  public :: weigh, blend, flip, evens, table, outer, greeting, twice, integrate, smooth, c_length, grow, judge
  integer, parameter :: dp = kind(1d0)
  interface twice
    module procedure twice_logical, twice_real, twice_integer
  end interface
  abstract interface
    pure function curve(x) result(y)
      import :: dp
      real(dp), intent(in) :: x
      real(dp) :: y
    end function
  end interface
contains
  subroutine weigh(a, w)
    real(dp), intent(in) :: a(:, :)
    real(dp), intent(out) :: w(size(a, 1))
    integer :: j
    w = 0
    do j = 1, size(a, 2)
      w = w + j * a(:, j)
    end do
  end subroutine

  function blend(x, scale, shift) result(y)
    real(dp), value :: x
    real(dp), intent(in), optional :: scale, shift
    real(dp) :: y
    y = x
    if (present(scale)) y = y * scale
    if (present(shift)) y = y + shift
  end function

  subroutine flip(all, flags, any_set)
    logical, intent(in) :: all
    logical(2), intent(inout) :: flags(:)
    logical, intent(out) :: any_set
    if (all) flags = .not. flags
    any_set = any(flags)
  end subroutine

  function evens(n) result(list)
    integer, intent(in) :: n
    integer, allocatable :: list(:)
    integer :: i
    list = [(i, i = 2, n, 2)]
  end function

  subroutine table(m, n, t)
    integer, intent(in) :: m, n
    real(dp), allocatable, intent(out) :: t(:, :)
    integer :: i, j
    if (m < 0) return
    allocate (t(m, n))
    forall (i = 1:m, j = 1:n) t(i, j) = 10 * i + j
  end subroutine

  subroutine grow(x)
    real(dp), allocatable, intent(inout) :: x(:)
    x = 2 * x
    if (x(1) > 10) x = [x, x]
  end subroutine

  function outer(x, y) result(a)
    real, intent(in) :: x(:), y(:)
    real :: a(size(x), size(y))
    a = spread(x, 2, size(y)) * spread(y, 1, size(x))
  end function

  function greeting(name) result(text)
    character(*), intent(in) :: name
    character(:), allocatable :: text
    text = "Hello, " // name // "!"
  end function

  integer function twice_logical(x)
    logical, intent(in) :: x
    twice_logical = merge(-1, -2, x)
  end function

  real(dp) function twice_real(x)
    real(dp), intent(in) :: x
    twice_real = 2 * x
  end function

  integer function twice_integer(x)
    integer, intent(in) :: x
    twice_integer = 2 * x
  end function

  real(dp) function integrate(f, a, b)
    procedure(curve) :: f
    real(dp), intent(in) :: a, b
    integrate = (b - a) / 6 * (f(a) + 4 * f((a + b) / 2) + f(b))
  end function

  subroutine smooth(x, step)
    real(dp), intent(inout) :: x(:, :)
    interface
      subroutine step(row, label)
        import :: dp
        real(dp), intent(inout) :: row(:)
        character(*), intent(in) :: label
      end subroutine
    end interface
    call step(x(2, :), "second  ")
  end subroutine

  subroutine judge(ask, verdict)
    interface
      logical function ask(k, odd)
        integer, value :: k
        logical, intent(in) :: odd
      end function
    end interface
    integer, intent(out) :: verdict
    verdict = merge(1, 0, ask(3, .true.))
  end subroutine

  function c_length(text) bind(c, name="kit_length") result(length)
    character(kind=c_char), intent(in) :: text(*)
    real(c_double) :: length
    length = 0
    do while (text(int(length) + 1) /= c_null_char)
      length = length + 1
    end do
  end function
end module

subroutine choose(letter, method, k, status)
  character, intent(in) :: letter
  character(len=16), intent(in) :: method
  integer, intent(out) :: k
  character(len=8), intent(out) :: status
  k = merge(1, 2, method == "euler") + merge(10, 20, letter == "N")
  status = "ok " // letter
end subroutine

subroutine shout(n, words, last)
  integer, intent(in) :: n
  character(len=5), intent(inout) :: words(n)
  character(*), intent(out) :: last
  last = words(n)
  words(:)(5:5) = "!"
end subroutine

subroutine scale(m, n, alpha, a, lda)
  integer, intent(in) :: m, n, lda
  double precision, intent(in) :: alpha
  double precision, intent(inout) :: a(lda, n)
  a(1:m, :) = alpha * a(1:m, :)
end subroutine

complex(8) function rotate(z, by)
  complex(8), intent(in) :: z, by
  rotate = z * by * (0d0, 1d0)
end function

subroutine norm(x, length)
  real, intent(in) :: x(:)
  real, intent(out) :: length
  length = sqrt(sum(x**2))
end subroutine

subroutine sample(g, r)
  external g
  double precision :: r
  call g(3d0, 2, r)
end subroutine

subroutine report(path)
  character(*), intent(in) :: path
  integer :: i
  open (20, file=path)
  write (20, '(i8)') (i, i = 1, 1000)
end subroutine

subroutine first(x)
  real, intent(out) :: x
  integer(8), intent(out) :: k
  x = 1.5
  return
  entry second(k)
  k = 2_8**40
end subroutine
