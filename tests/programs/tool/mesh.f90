! Allocates in a module procedure.
module mesh
    implicit none
    real, pointer :: cells(:)
contains
    subroutine refine()
        allocate(cells(2501))
    end subroutine
end module

program solver
    use mesh
    call refine()
end program
