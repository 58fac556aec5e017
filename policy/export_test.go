package policy

type WhenError = whenError
