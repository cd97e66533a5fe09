! Routines that are right in a program that runs once.
module ledger
  integer :: total = 0
end module

subroutine add(k, y)
  use ledger
  integer :: k, y, calls
  common /tally/ calls
  calls = calls + 1
  total = total + k
  y = 1000 * calls + total
end subroutine

subroutine park(k, y)
  integer :: k, y, offset
  logical :: is_there
  inquire (file='left.dat', exist=is_there)
  open (11, file='offset.dat', status='old')
  read (11, *) offset
  write (10, *) k + offset
  rewind (10)
  call execute_command_line('sleep 0.01')
  read (10, *) y
  if (is_there) y = -1
  open (12, file='left.dat', status='new')
  write (12, '(i0)') k
end subroutine

subroutine halt(k, y)
  integer :: k, y
  print '(a,i0)', 'residual of ', k
  if (mod(k, 3) == 1) stop 'no convergence'
  y = k
end subroutine

subroutine draw(k, u)
  integer :: k
  double precision :: u(2)
  call random_number(u(1))
  u(2) = rand()
end subroutine

subroutine start(k)
  integer :: k
  open (20, file='table.dat')
  write (20, *) k
  write (20, *) k + 1
  rewind (20)
end subroutine

subroutine next(y)
  integer :: y
  read (20, *) y
end subroutine

subroutine first(y)
  integer :: y
  open (21, file='big.dat', status='old')
  read (21, *) y
end subroutine
