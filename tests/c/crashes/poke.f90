module cells
  integer :: row(4)
contains
  subroutine set(k)
    integer, intent(in) :: k
    row(k) = k ! cell
  end subroutine
end module

subroutine poke(k)
  use cells
  integer, intent(in) :: k
  call set(k) ! poke
  print *, k
end subroutine
