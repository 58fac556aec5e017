package observer

const MaxSkew = maxSkew
